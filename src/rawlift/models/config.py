"""The shape of a UDDSFormer."""

import math
from dataclasses import dataclass
from typing import Literal

from rawlift.errors import require


@dataclass(frozen=True)
class Group:
    """Units at one resolution, and the enlargement after them."""

    units: str = "aaaaaa"
    """One letter each: a for an attention block, c for a residual pair of 3 x 3 convolutions."""
    width: int = 64
    factor: Literal[1, 2, 4, 8] = 2


@dataclass(frozen=True)
class Config:
    """The defaults are the paper's V4 at x2."""

    groups: tuple[Group, ...] = (Group(), Group())
    upsampler: Literal["lau", "shuffle"] = "lau"
    """With "shuffle", the last group's convolution and pixel shuffle are also the head."""
    noise: Literal["none", "gaussian", "variance", "stabilised"] = "gaussian"
    """What follows the four packed channels: nothing, sigma, four variances, or a `Stabiliser`'s sigma and bend."""
    skip: bool = False
    """Predict a correction to a Malvar demosaic."""
    head_width: int = 16
    window: int = 8
    mlp_ratio: int = 4
    reach: int = 2
    """The largest sampling offset, in pixels."""

    def __post_init__(self) -> None:
        limits = {"head_width": 256, "window": 64, "mlp_ratio": 16, "reach": 16}
        for name, limit in limits.items():
            require(1 <= getattr(self, name) <= limit, f"{name} must be from 1 to {limit}")
        require(1 <= len(self.groups) <= 8, "a model has from 1 to 8 groups")
        for group in self.groups:
            require(set(group.units) <= set("ac") and len(group.units) <= 64, "units must be up to 64 letters a and c")
            require(1 <= group.width <= 512, "width must be from 1 to 512")
            require(
                "a" not in group.units or group.width % self.head_width == 0, "width must be a multiple of head_width"
            )
        for group, after in zip(self.groups, self.groups[1:], strict=False):
            shuffled = self.upsampler == "shuffle" and group.factor > 1
            require(shuffled or group.width == after.width, "only a pixel shuffle can change the width")
        require(self.factor <= 8, "the groups' factors must multiply to 8 or less")
        require(not self.skip or self.factor > 1, "the skip needs an RGB output")

    @property
    def factor(self) -> int:
        """Output pixels per packed pixel, along one side. At 1 the output is a packed mosaic."""
        return math.prod(group.factor for group in self.groups)

    @property
    def scale(self) -> int:
        return max(self.factor // 2, 1)
