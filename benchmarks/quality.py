"""Print the scores of docs/models.md, and how well noise is measured."""

import argparse
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

import rawlift
from benchmarks.timing import table
from rawlift.analysis.evaluate import mean_psnr, trials
from rawlift.analysis.methods import Method, named
from rawlift.analysis.protocols import Protocol
from rawlift.files.datasets import Photo, find_set, read_entry
from rawlift.models.catalogue import shipped

_RAW = [
    ("Kodak24", "sigma10"),
    ("McMaster", "sigma10"),
    *(("Kodak24", name) for name in ("sigma0", "low", "mid", "high")),
]
_RGB = [(name, protocol) for protocol in ("bicubic", "jpeg75") for name in ("Set5", "Set14")]


def _photos(folder: Path, scale: int) -> list[Photo]:
    return [read_entry(entry, scale) for entry in find_set(folder, scale)]


def _row(method: Method, folder: Path) -> Iterator[str]:
    yield method.name
    for name, protocol in _RGB if method.takes_rgb else _RAW:
        wanted = method.takes_rgb or method.scale == 1 or protocol == "sigma10"
        yield f"{mean_psnr(_photos(folder / name, method.scale), Protocol(protocol), method):.2f}" if wanted else ""


def _estimate_row(folder: Path, level: str) -> list[str]:
    photos, protocol, told, errors = _photos(folder, 1), Protocol(level), named("fast-x1", 1), []
    for _, trial in trials(photos, protocol, 1):
        noises = rawlift.estimate_noise(trial.given), trial.noise
        found, true = (np.dot(noise, [np.median(trial.given), 1]) for noise in noises)
        errors.append(abs(np.sqrt(found / true) - 1))
    untold = replace(told, run=lambda mosaic, *_: rawlift.restore(mosaic))
    cost = mean_psnr(photos, protocol, told) - mean_psnr(photos, protocol, untold)
    return [f"{folder.name}, {level}", f"{np.mean(errors):.1%}", f"{max(errors):.1%}", f"{cost:.3f}"]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds the folders Kodak24, McMaster, Set5 and Set14")
    parser.add_argument("models", nargs="*", help="names or files; by default, all that are shipped")
    folder, names = vars(parser.parse_args()).values()
    methods = [named(name, None) for name in names or shipped()]
    for scale in sorted({method.scale for method in methods if method.takes_rgb}):
        methods.append(replace(named("lanczos", scale), name=f"Lanczos x{scale}"))
    for columns in (_RAW, _RGB):
        if fitting := [method for method in methods if method.takes_rgb == (columns is _RGB)]:
            table(["model", *map(", ".join, columns)], (_row(method, folder) for method in fitting))
    if not names:
        rows = (_estimate_row(folder / name, level) for name in ("Kodak24", "McMaster") for level in ("mid", "high"))
        table(["photos, noise", "mean error", "worst error", "cost, dB"], rows)
