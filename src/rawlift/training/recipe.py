"""What a training recipe may say."""

import math
from dataclasses import dataclass, field
from typing import Literal

from rawlift.errors import require
from rawlift.models.config import Config


def _require_shares(settings: object, *names: str) -> None:
    for name in names:
        require(0 <= getattr(settings, name) <= 1, f"{name} must be from 0 to 1")


@dataclass(frozen=True)
class Data:
    photos: str
    validation: str | None = None
    protocols: tuple[str, ...] = ("sigma10", "mid")
    """How the validation photos are scored."""
    crop: int = 64
    """The side of a sample, in mosaic pixels."""
    batch: int = 4
    synthetic: float = 0.05
    """The share of drawn samples: gratings, grids, lines and text."""

    def __post_init__(self) -> None:
        require(1 <= self.batch <= 4096, "batch must be from 1 to 4096")
        require(16 <= self.crop <= 1024, "crop must be from 16 to 1024")
        _require_shares(self, "synthetic")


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

    def __post_init__(self) -> None:
        _require_shares(self, "camera", "noiseless", "blur", "flaws")
        require(0 <= self.sigma[0] <= self.sigma[1] <= self.sigma[2] <= 255, "sigma must rise, within 0 to 255")
        require(1e-8 <= self.shot[0] <= self.shot[1] <= 1, "shot must rise, within 1e-8 to 1")
        require(0 < self.read_electrons[0] <= self.read_electrons[1] <= 1e6, "read_electrons must rise, from above 0")


@dataclass(frozen=True)
class Schedule:
    method: Literal["muon", "adamw"] = "muon"
    rate: float = 3e-3
    """The peak learning rate. It rises over `warmup` steps and falls linearly to zero at the end of the budget."""
    warmup: int = 100
    weight_decay: float = 0.1
    average: float = 0.998
    """The decay of the running average of the weights, which is what gets saved."""

    def __post_init__(self) -> None:
        require(0 < self.rate <= 1, "rate must be above 0 and at most 1")
        require(self.warmup >= 0, "warmup must not be negative")
        require(0 <= self.average < 1, "average must be at least 0 and under 1")
        _require_shares(self, "weight_decay")


@dataclass(frozen=True)
class Recipe:
    """Paths are relative to the recipe's file."""

    output: str
    data: Data
    model: Config | None = None
    """By default, that of `start`."""
    start: str | None = None
    """Weights to begin from: a shipped name or a file."""
    steps: int | None = None
    minutes: float | None = None
    seed: int = 0
    validations: int = 10
    noise: Degradation = field(default_factory=Degradation)
    optimiser: Schedule = field(default_factory=Schedule)

    def __post_init__(self) -> None:
        budgets = [budget for budget in (self.steps, self.minutes) if budget is not None]
        require(bool(budgets) and all(0 < budget < math.inf for budget in budgets), "give steps or minutes, above 0")
        require(self.model is not None or self.start is not None, "give a [model] table, or weights to start from")
        require(0 <= self.seed < 2**32, "seed must be from 0 to 4294967295")
        require(self.validations >= 1, "validations must be at least 1")

    def share(self, step: int, seconds: float) -> float:
        """How much of the budget is spent."""
        return max(step / (self.steps or math.inf), seconds / 60 / (self.minutes or math.inf))
