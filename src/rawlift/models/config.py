"""The shape of a UDDSFormer."""

import math
import re
from dataclasses import dataclass
from typing import Literal

from rawlift.errors import require


def parse_bits(text: str) -> tuple[int, int]:
    """The widths of the weights and of the activations."""
    require(bool(re.fullmatch("W[4-8]A[4-8]", text)), f"bits must be like W8A8, each from 4 to 8, not {text!r}")
    return int(text[1]), int(text[3])


@dataclass(frozen=True)
class Group:
    """Units at one resolution, and the enlargement after them."""

    units: str = "aaaaaa"
    """One letter each: a for an attention block, c for a residual pair of 3 x 3 convolutions."""
    width: int = 64
    factor: Literal[1, 2, 4, 8] = 2
    predicts: Literal["raw", "rgb"] | None = None
    """Ends a stage of a pipeline with a packed mosaic or a picture, which is all that the next stage gets."""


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
    deformable: bool = True
    directional: bool = True
    """Attend along rows and columns, or else among all the tokens of a window."""
    lau: tuple[bool, ...] = ()
    """For each enlargement in turn: false puts a convolution and a pixel shuffle in place of its LAU."""
    bits: str | None = None
    """Simulated precision, such as "W8A8"."""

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
            require(
                shuffled or bool(group.predicts) or group.width == after.width,
                "only a pixel shuffle can change the width",
            )
        require(self.factor <= 8, "the groups' factors must multiply to 8 or less")
        require(not self.skip or not self.gives_mosaic, "the skip needs an RGB output")
        require(not self.skip or len(self.stages) == 1, "a pipeline of several stages has no skip")
        require(all(scale for _, scale in self.outputs), "RGB needs factors that multiply to 2 or more")
        require(len(self.lau) <= sum(group.factor > 1 for group in self.groups), "lau has more entries than LAUs")
        if self.bits is not None:
            parse_bits(self.bits)

    @property
    def factor(self) -> int:
        """Output pixels per packed pixel, along one side."""
        return math.prod(group.factor for group in self.groups)

    @property
    def head_factor(self) -> int:
        return self.groups[-1].factor if self.upsampler == "shuffle" else 1

    @property
    def stages(self) -> list[range]:
        """The numbers of each stage's groups."""
        ends = [i for i, group in enumerate(self.groups, 1) if group.predicts or i == len(self.groups)]
        return list(map(range, [0, *ends], ends))

    @property
    def outputs(self) -> list[tuple[str, int]]:
        """What each stage predicts, "raw" or "rgb", and how many times the mosaic's size that is."""
        found: list[tuple[str, int]] = []
        for stage in self.stages:
            factor = math.prod(group.factor for group in self.groups[: stage.stop])
            kind = self.groups[stage[-1]].predicts or ("rgb" if factor > 1 else "raw")
            found.append((kind, factor if kind == "raw" else factor // 2))
        return found

    @property
    def gives_mosaic(self) -> bool:
        return self.outputs[-1][0] == "raw"

    @property
    def scale(self) -> int:
        return self.outputs[-1][1]

    @property
    def inputs(self) -> int:
        """The channels of the packed tensor."""
        return {"none": 4, "gaussian": 5, "variance": 8, "stabilised": 6}[self.noise]

    @property
    def multiple(self) -> int:
        """The packed tensor's sides must be multiples of this."""
        return self.window if any("a" in group.units for group in self.groups) else 1
