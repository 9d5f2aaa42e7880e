"""What a training recipe may say."""

import math
from dataclasses import dataclass, field
from typing import Literal

from rawlift.errors import require
from rawlift.models.cfat_config import CFATConfig
from rawlift.models.config import Config, parse_bits
from rawlift.training.task import Task


def _require_shares(settings: object, *names: str) -> None:
    for name in names:
        require(0 <= getattr(settings, name) <= 1, f"{name} must be from 0 to 1")


@dataclass(frozen=True)
class Data:
    photos: str | None
    """None, which no file can say, makes pictures up."""
    small: str | None = None
    """For CFAT: the photos' ready-made reductions."""
    validation: str | None = None
    validation_crop: int | None = None
    """Score only this many pixels square, from the middle of each validation photo."""
    tests: tuple[str, ...] = ()
    """Sets that are scored once, when the run is over."""
    protocols: tuple[str, ...] | None = None
    crop: int = 64
    """The side of a sample, in input pixels."""
    turns: bool = True
    """Transpose samples as well as flip them."""
    batch: int = 4
    synthetic: float = 0.05
    """The share of drawn samples: gratings, grids, lines and text."""
    warp: float = 0
    """The share of samples that are turned by any angle and zoomed."""
    recolour: float = 0
    """The share of samples whose colours and tones are changed."""

    def __post_init__(self) -> None:
        require(1 <= self.batch <= 4096, "batch must be from 1 to 4096")
        require(16 <= self.crop <= 1024, "crop must be from 16 to 1024")
        require(self.validation_crop is None or self.validation_crop >= 32, "validation_crop must be 32 or more")
        _require_shares(self, "synthetic", "warp", "recolour")
        require(not self.small or not (self.warp or self.recolour), "ready-made reductions allow no warp or recolour")


@dataclass(frozen=True)
class Degradation:
    camera: float = 0.3
    """The share of samples from a simulated camera. The rest get Gaussian noise in sRGB."""
    sigma: tuple[float, float, float] = (0, 10, 28)
    """The least, likeliest and greatest Gaussian noise, in 8-bit levels."""
    noiseless: float = 0.12
    """The share of the Gaussian samples that get none."""
    shot: tuple[float, float] = (2e-5, 3e-2)
    read_electrons: tuple[float, float] = (0.7, 20)
    """The range of the read noise's standard deviation, which is sqrt(read) / shot."""
    blur: float = 0.3
    """The share of the camera samples that come through a soft lens."""
    flaws: float = 0.25
    """The share of the camera samples for each of: clipping, row noise, quantisation and a misjudged noise level."""
    jpeg: tuple[int, int] | None = None
    """For CFAT: the least and greatest quality at which the input is saved as a JPEG."""

    def __post_init__(self) -> None:
        _require_shares(self, "camera", "noiseless", "blur", "flaws")
        require(0 <= self.sigma[0] <= self.sigma[1] <= self.sigma[2] <= 255, "sigma must rise, within 0 to 255")
        require(not self.jpeg or 1 <= self.jpeg[0] <= self.jpeg[1] <= 100, "jpeg must rise, within 1 to 100")
        require(1e-8 <= self.shot[0] <= self.shot[1] <= 1, "shot must rise, within 1e-8 to 1")
        require(0 < self.read_electrons[0] <= self.read_electrons[1] <= 1e6, "read_electrons must rise, from above 0")


@dataclass(frozen=True)
class Schedule:
    method: Literal["muon", "adamw"] = "muon"
    rate: float = 3e-3
    """The peak learning rate."""
    warmup: int = 100
    fall: Literal["linear", "cosine", "halving"] = "linear"
    first_rate: float = 0
    last_rate: float = 0
    halvings: tuple[float, ...] = (0.45, 0.7, 0.8, 0.9)
    """The shares of the budget at which a halving rate halves."""
    betas: tuple[float, float] = (0.95, 0.99)
    epsilon: float = 1e-12
    clip: float | None = None
    """The gradient's greatest norm. By default twice its usual one; 0 for no limit."""
    weight_decay: float = 0.1
    average: float = 0.998
    """The decay of the running average of the weights, which is what gets saved."""

    def __post_init__(self) -> None:
        require(0 < self.rate <= 1, "rate must be above 0 and at most 1")
        require(self.warmup >= 0, "warmup must not be negative")
        require(0 <= self.average < 1, "average must be at least 0 and under 1")
        require(all(0 <= beta < 1 for beta in self.betas), "betas must be at least 0 and under 1")
        require(self.epsilon > 0 and (self.clip or 0) >= 0, "epsilon must be above 0, and clip not below")
        _require_shares(self, "weight_decay", "first_rate", "last_rate")

    def rate_at(self, count: int, share: float) -> float:
        """For update number `count`, from 1, with `share` of the budget spent."""
        peak = self.first_rate + (self.rate - self.first_rate) * min(count / (self.warmup + 1), 1)
        if self.fall == "halving":
            return peak / 2 ** sum(share >= mark for mark in self.halvings)
        left = 1 - share
        if self.fall == "cosine":  # It starts where the warm-up ends.
            warm = min(share * self.warmup / max(count - 1, 1), share)
            left = (1 + math.cos(math.pi * (share - warm) / (1 - warm))) / 2
        return self.last_rate + (peak - self.last_rate) * left


@dataclass(frozen=True)
class Recipe:
    """Paths are relative to the recipe's file."""

    output: str
    data: Data
    model: Config | None = None
    cfat: CFATConfig | None = None
    """The network is of one of these two. By default it is that of `start`, or the paper's for the `task`."""
    task: Task | None = None
    """One of the paper's tasks, in place of `noise`."""
    bits: str | None = None
    """Calibrate for this precision, and train in it."""
    start: str | None = None
    """Weights to begin from: a shipped name or a file."""
    steps: int | None = None
    minutes: float | None = None
    seed: int = 0
    validations: int = 10
    keep: Literal["last", "best"] = "last"
    loss: Literal["rms", "l1"] = "rms"
    noise: Degradation = field(default_factory=Degradation)
    optimiser: Schedule = field(default_factory=Schedule)

    def __post_init__(self) -> None:
        budgets = [budget for budget in (self.steps, self.minutes) if budget is not None]
        spent = bool(budgets) and all(0 < budget < math.inf for budget in budgets)
        require(spent or (self.steps == 0 and self.bits is not None), "give steps or minutes, above 0")
        require(
            any((self.model, self.cfat, self.task, self.start)), "give a [model], [cfat] or [task] table, or a start"
        )
        require(not (self.model and self.cfat), "give a [model] table or a [cfat] table, not both")
        require(self.keep == "last" or self.data.validation is not None, 'keep = "best" needs data.validation')
        if self.bits is not None:
            parse_bits(self.bits)
        require(0 <= self.seed < 2**32, "seed must be from 0 to 4294967295")
        require(self.validations >= 1, "validations must be at least 1")

    def share(self, step: int, seconds: float) -> float:
        """How much of the budget is spent."""
        return 1 if self.steps == 0 else max(step / (self.steps or math.inf), seconds / 60 / (self.minutes or math.inf))

    def protocols(self, for_pictures: bool) -> tuple[str, ...]:
        """Those named, or those that fit the degradation."""
        if for_pictures:
            return self.data.protocols or ("jpeg75" if self.noise.jpeg else "bicubic",)
        return self.data.protocols or ((self.task.protocol,) if self.task else ("sigma10", "mid"))
