"""Scoring methods on sets of photos."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

import torch

from rawlift.analysis.methods import Method, Pixels
from rawlift.analysis.metrics import psnr, ssim
from rawlift.analysis.protocols import Protocol, Trial
from rawlift.files.datasets import Photo, find_set, read_entry


class Score(NamedTuple):
    image: str
    psnr: float
    ssim: float


@dataclass
class Result:
    """Of one method, on one set, by one protocol."""

    method: Method
    folder: str
    protocol: Protocol
    scores: list[Score] = field(default_factory=list)

    @property
    def mean(self) -> Score:
        return Score("mean", fmean(each.psnr for each in self.scores), fmean(each.ssim for each in self.scores))

    @property
    def labels(self) -> dict[str, Any]:
        method = self.method
        return {"model": method.name, "set": self.folder, "scale": method.scale, "protocol": self.protocol.name}

    @property
    def description(self) -> str:
        return self.protocol.describe(self.method.scale, self.method.gives_mosaic)

    def as_json(self) -> dict[str, Any]:
        means = {"method": self.description, "psnr": self.mean.psnr, "ssim": self.mean.ssim}
        return self.labels | means | {"images": [score._asdict() for score in self.scores]}

    def rows(self, per_image: bool = True) -> list[dict[str, Any]]:
        return [self.labels | score._asdict() for score in [*self.scores * per_image, self.mean]]


def trials(photos: Iterable[Photo], protocol: Protocol, scale: int) -> Iterator[tuple[Photo, Trial]]:
    generator = torch.Generator().manual_seed(0)
    return ((photo, protocol.trial(photo, scale, generator)) for photo in photos)


def mean_psnr(photos: Iterable[Photo], protocol: Protocol, method: Method) -> float:
    return fmean(
        psnr(*protocol.compared(method.run(trial.given, "RGGB", trial.noise), trial, method.scale))
        for _, trial in trials(photos, protocol, method.scale)
    )


def evaluate(
    methods: Sequence[Method],
    folders: Sequence[Path],
    protocols: Sequence[Protocol],
    watch: Callable[[str, Trial, list[Pixels], float], None] = lambda *_: None,
) -> list[Result]:
    """Methods of one scale. `watch` gets each photo's name, its trial, the outputs and the share that is done."""
    scale, results, done = methods[0].scale, [], 0
    for method in methods:
        for protocol in protocols:
            method.check(protocol)
    sets = [(folder.resolve().name, find_set(folder, scale)) for folder in folders]
    for name, entries in sets:
        for protocol in protocols:
            found = [Result(method, name, protocol) for method in methods]
            wanted = (entry if protocol.takes_rgb else entry._replace(small=None) for entry in entries)
            for photo, trial in trials((read_entry(entry, scale) for entry in wanted), protocol, scale):
                outputs = [method.run(trial.given, "RGGB", trial.noise) for method in methods]
                for result, output in zip(found, outputs, strict=True):
                    pair = protocol.compared(output, trial, scale)
                    result.scores.append(Score(photo.name, psnr(*pair), ssim(*pair)))
                done += 1
                watch(
                    f"{photo.name} {protocol.name}",
                    trial,
                    outputs,
                    done / len(protocols) / sum(len(s) for _, s in sets),
                )
            results += found
    return results
