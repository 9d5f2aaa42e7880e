"""Print the scores of docs/models.md, and how well noise is measured."""

import argparse
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

import rawlift
from benchmarks.timing import table
from rawlift.analysis.protocols import Protocol, score
from rawlift.files.datasets import find_photos
from rawlift.files.pictures import read_photo
from rawlift.models.catalogue import shipped

Photos = list[NDArray[Any]]


def _score(name: str, photos: Photos, protocol: str, told: bool = True) -> float:
    model = rawlift.load_model(name)
    return score(
        photos,
        Protocol.named(protocol),
        lambda x, noise: rawlift.restore(x, noise=noise if told else None, model=model),
        model.scale,
    )


def _model_row(name: str, sets: dict[str, Photos]) -> Iterator[str]:
    yield name
    yield from (f"{_score(name, photos, 'sigma10'):.2f}" for photos in sets.values())
    for protocol in ("sigma0", "low", "mid", "high"):
        yield f"{_score(name, sets['Kodak24'], protocol):.2f}" if rawlift.load_model(name).scale == 1 else ""


def _estimate_row(title: str, photos: Photos, level: str) -> list[str]:
    protocol, generator, errors = Protocol.named(level), torch.Generator().manual_seed(0), []
    for photo in photos:
        mosaic = protocol.degrade(photo, 1, generator)[0][0, 0].numpy()
        found, true = (
            np.dot(noise, [np.median(mosaic), 1]) for noise in (rawlift.estimate_noise(mosaic), protocol.noise)
        )
        errors.append(abs(np.sqrt(found / true) - 1))
    cost = _score("fast-x1", photos, level) - _score("fast-x1", photos, level, told=False)
    return [f"{title}, {level}", f"{np.mean(errors):.1%}", f"{max(errors):.1%}", f"{cost:.3f}"]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds the folders Kodak24 and McMaster")
    parser.add_argument("models", nargs="*", help="names or files; by default, all that are shipped")
    arguments = parser.parse_args()
    sets = {
        name: [read_photo(path) for path in find_photos(arguments.folder / name)] for name in ("Kodak24", "McMaster")
    }
    heads = ["model", *(f"{name}, sigma 10" for name in sets), "Kodak24, no noise", "low", "mid", "high"]
    table(heads, (_model_row(name, sets) for name in arguments.models or shipped()))
    if not arguments.models:
        rows = (_estimate_row(title, photos, level) for title, photos in sets.items() for level in ("mid", "high"))
        table(["photos, noise", "mean error", "worst error", "cost, dB"], rows)
