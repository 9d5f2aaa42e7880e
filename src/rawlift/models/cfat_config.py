"""The shape of a CFAT."""

import math
from dataclasses import dataclass
from typing import Literal

from rawlift.errors import require
from rawlift.models.config import parse_bits


@dataclass(frozen=True)
class CFATConfig:
    """The defaults are the network whose parameters the paper counts."""

    scale: Literal[2, 3, 4] = 2
    width: int = 180
    heads: int = 6
    groups: str = "dsdsd"
    """One letter each: d for dense windows, s for sparse ones."""
    units: str = "rtrtrtrt"
    """Those of each group: r for rectangles, t for triangles."""
    shifts: tuple[int, ...] = (0, 0, 8, 8, 16, 16, 24, 24)
    """Of a group's units, repeated if there are fewer."""
    window: int = 16
    triangle: int = 16
    """A triangle holds as many tokens as a square of this side."""
    interval: int = 2
    true_offsets: bool = False
    """Look a triangle's position bias up by where its tokens lie, not by their numbers."""
    ocfab: bool = True
    overlap: float = 0.5
    cwab: Literal["ordinary", "separable", "none"] = "ordinary"
    squeeze: int = 3
    gate_squeeze: int = 30
    alpha: float = 0.01
    beta: float = 0.01
    """The weights of the CWAB beside rectangles and beside triangles."""
    mlp_ratio: int = 2
    drop_path: float = 0.1
    skip: bool = False
    """Replace the paper's tail by one convolution, which corrects a bicubic enlargement."""
    bits: str | None = None

    def __post_init__(self) -> None:
        limits = {"width": 512, "heads": 64, "window": 32, "triangle": 32, "mlp_ratio": 16}
        for name, limit in (limits | dict.fromkeys(("squeeze", "gate_squeeze"), self.width)).items():
            require(1 <= getattr(self, name) <= limit, f"{name} must be from 1 to {limit}")
        for name, letters in ("groups", "ds"), ("units", "rt"):
            text = getattr(self, name)
            require(1 <= len(text) <= 32 and set(text) <= set(letters), f"{name} must be 1 to 32 of {letters!r}")
        require(self.scale in (2, 3, 4), "scale must be 2, 3 or 4")
        require(self.cwab in ("ordinary", "separable", "none"), "cwab must be ordinary, separable or none")
        require(self.width % self.heads == 0, "width must be a multiple of heads")
        require(min(self.shifts, default=-1) >= 0, "shifts must be one or more numbers from 0 up")
        require(0 <= self.interval <= 8, "interval must be from 0 to 8")
        require(0 <= self.overlap <= 1 and self.overlap * self.window % 2 == 0, "overlap * window must be even")
        require(0 <= self.drop_path < 1, "drop_path must be at least 0 and under 1")
        require(math.isfinite(self.alpha + self.beta), "alpha and beta must be finite")
        if self.bits is not None:
            parse_bits(self.bits)

    @property
    def multiple(self) -> int:
        """The input's sides must be multiples of this."""
        sides = (self.window if unit == "r" else 2 * self.triangle for unit in self.units)
        return math.lcm(math.lcm(*sides) * (self.interval or 1 if "s" in self.groups else 1), self.window)
