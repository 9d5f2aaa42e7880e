"""CFAT: super-resolution of RGB by attention in rectangular and triangular windows."""

import functools
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from rawlift import ops
from rawlift.errors import UsageError
from rawlift.models.cfat_config import CFATConfig
from rawlift.models.cfat_layers import Block, Gates, Tail, Unit
from rawlift.models.network import RGBNetwork
from rawlift.models.parts import Conv, Norm, add_rounding
from rawlift.models.skip import bicubic_weights
from rawlift.ops.fuse import fuse

_MEAN = 0.4488, 0.4371, 0.4040  # Of DIV2K.
_CORRECTION = 0.1


class CFAT(RGBNetwork):
    mean: Tensor
    skip_weight: Tensor

    def __init__(self, config: CFATConfig) -> None:
        super().__init__(config)
        width = config.width
        self.register_buffer("mean", torch.tensor(_MEAN, device="cpu"), persistent=False)
        self.stem, self.first_norm = Conv(3, width, 3, exact=True), Norm(width)
        self.groups = nn.ModuleList(Block(config, index) for index in range(len(config.groups)))
        self.last_norm, self.blend = Norm(width), Conv(width, width, 3)
        if config.skip:
            self.register_buffer("skip_weight", bicubic_weights(config.scale), persistent=False)
            self.head = Conv(width, 3 * config.scale**2, 3)
            nn.init.zeros_(self.head.weight)
        else:
            self.tail = Tail(width, config.scale)
        add_rounding(self, config.bits)

    def forward(self, x: Tensor, gates: Sequence[Tensor] = ()) -> Tensor:
        multiple = self.config.multiple
        if not ops.is_traced() and (x.shape[2] % multiple or x.shape[3] % multiple):
            raise UsageError(f"the network takes sides that are multiples of {multiple}; rawlift.upscale takes any")
        mean = self.mean.view(3, 1, 1)
        if any(isinstance(unit, Unit) and unit.drops for unit in self.modules()):
            y = self._body(x - mean, *gates)
        else:
            y = fuse(self, self._body, x - mean, *gates)
        if self.config.skip:
            return F.pixel_shuffle(y if self.training else _bounded(y, x, self.scale), self.scale)
        return fuse(self.tail, self.tail.forward, y.to(x.dtype)) + mean

    @torch.no_grad()
    def gates(self, x: Tensor) -> list[Tensor]:
        centred = x - self.mean.view(3, 1, 1)
        return [] if self.config.cwab == "none" else fuse(self, self._gates, centred)

    def _features(self, x: Tensor, gates: Gates) -> Tensor:
        shallow = self.stem(x)
        x = self.first_norm(shallow)
        for group in self.groups:
            x = group(x, gates)
        return self.blend(self.last_norm(x), shallow)

    def _gates(self, x: Tensor) -> list[Tensor]:
        self._features(x, gates := Gates())
        return gates.used

    def _body(self, x: Tensor, *given: Tensor) -> Tensor:
        features = self._features(x, Gates(given))
        if not self.config.skip:
            return features
        mean = self.mean.repeat_interleave(self.scale**2)
        return ops.conv(x, self.skip_weight, mean, self.head(features, gain=_CORRECTION), exact=True, repeat=True)


def _bounded(y: Tensor, x: Tensor, scale: int) -> Tensor:
    """Keep unshuffled values within the range of the 5 x 5 input pixels around them, widened by itself on each side.

    That leaves room for all detail, while a flat area, such as a page's white, stays exactly flat.
    """
    height, width = x.shape[2:]
    peaks = F.pad(torch.cat([x, -x], 1), (2,) * 4, mode="replicate")
    for axis, length in (2, height), (3, width):
        peaks = functools.reduce(torch.maximum, (peaks.narrow(axis, start, length) for start in range(5)))
    high, low = peaks[:, :3].reshape(-1, 1, height, width), -peaks[:, 3:].reshape(-1, 1, height, width)
    return y.reshape(-1, scale**2, height, width).clamp(2 * low - high, 2 * high - low).view_as(y)
