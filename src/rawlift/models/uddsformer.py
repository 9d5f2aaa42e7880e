"""UDDSFormer: joint denoising, demosaicing and super-resolution of an RGGB mosaic."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from rawlift import ops
from rawlift.models.config import Config, Group
from rawlift.models.layers import AttentionBlock, Conv, ConvUnit, LocalAttentionUpsampler, ShuffleUpsampler
from rawlift.models.skip import skip_weights
from rawlift.ops.fuse import fuse
from rawlift.sensor.stabilise import Stabiliser

_STEM_INPUTS = {"none": 4, "gaussian": 5, "variance": 8, "stabilised": 10}


def _units(group: Group, config: Config) -> nn.Sequential:
    return nn.Sequential(
        *(
            AttentionBlock(group.width, config, shifted=group.units[:i].count("a") % 2 == 1)
            if unit == "a"
            else ConvUnit(group.width)
            for i, unit in enumerate(group.units)
        )
    )


def _upsampler(group: Group, width: int, config: Config) -> nn.Module:
    if group.factor == 1:
        return nn.Identity()
    if config.upsampler == "lau":
        return LocalAttentionUpsampler(width, group.factor)
    return ShuffleUpsampler(group.width, width, group.factor)


class UDDSFormer(nn.Module):
    """Maps the packed tensor of `encode` to a picture for `decode`. Its sides must be multiples of the window."""

    skip_weight: Tensor

    def __init__(self, config: Config) -> None:
        super().__init__()
        self.config, groups = config, config.groups
        shuffled = config.upsampler == "shuffle"
        self.head_factor = groups[-1].factor if shuffled else 1
        self.stem = Conv(_STEM_INPUTS[config.noise], groups[0].width, 3, exact=config.noise != "stabilised")
        self.groups = nn.ModuleList(_units(group, config) for group in groups)
        self.upsamplers = nn.ModuleList(
            nn.Identity() if shuffled and i == len(groups) - 1 else _upsampler(group, after.width, config)
            for i, (group, after) in enumerate(zip(groups, groups[1:] + groups[-1:], strict=True))
        )
        outputs = 4 if config.factor == 1 else 3 * self.head_factor**2
        self.head = Conv(groups[-1].width, outputs, 3, exact=not config.skip)
        if config.skip:
            self.register_buffer("skip_weight", skip_weights(config.scale), persistent=False)
            nn.init.zeros_(self.head.weight)

    @property
    def scale(self) -> int:
        return self.config.scale

    @property
    def multiple(self) -> int:
        """The mosaic's sides, and the corners of its tiles, must be multiples of this."""
        return 2 * math.lcm(self.config.window, 16)

    @property
    def halo(self) -> int:
        """Mosaic pixels around a tile, beyond which the input has no visible effect on it."""
        return self.multiple

    @property
    def bytes_per_pixel(self) -> int:
        """A bound on the memory that the plain definition needs for each mosaic pixel."""
        maps, finest = 8 + 2 * self.config.mlp_ratio, self.config.factor // self.head_factor
        return maps * max(group.width for group in self.config.groups) * finest**2 + 48 * self.scale**2

    def encode(self, mosaic: Tensor, shot: Tensor, read: Tensor) -> Tensor:
        """Pack (batch, 1, rows, columns) of RGGB (Eq. 1) and append the noise, given as (batch, 1, 1, 1) each."""
        packed = F.pixel_unshuffle(mosaic, 2)
        match self.config.noise:
            case "none":
                levels = []
            case "gaussian":
                levels = [(shot * packed.mean(1, keepdim=True).clamp(min=0) + read).sqrt()]
            case "variance":
                levels = [shot * packed + read]
            case "stabilised":
                stabiliser = Stabiliser.for_noise(shot, read)
                packed, levels = stabiliser.apply_to_noisy(packed), list(stabiliser)
        return torch.cat([packed, *(level.expand(len(packed), -1, *packed.shape[2:]) for level in levels)], 1)

    def encode_target(self, picture: Tensor, shot: Tensor, read: Tensor) -> Tensor:
        """What `forward` should give for a clean picture."""
        return Stabiliser.for_noise(shot, read).apply(picture) if self.config.noise == "stabilised" else picture

    def decode(self, output: Tensor, shot: Tensor, read: Tensor) -> Tensor:
        """The output in the mosaic's units."""
        return Stabiliser.for_noise(shot, read).invert(output) if self.config.noise == "stabilised" else output

    def forward(self, packed: Tensor) -> Tensor:
        features, samples = packed, packed[:, :4]
        unit: Tensor | float = 0.1 if self.config.skip else 1.0
        if self.config.noise == "stabilised":
            # Detail goes in, and the correction comes out, in units that follow the noise. So one set of weights
            # serves every level, and half precision rounds the detail only, however dark or clean the picture is.
            sigma, bend = packed[:, 4:5], packed[:, 5:]
            unit = 2 * sigma[:, :, :1, :1] + 0.03
            level = _blur(samples)
            features = torch.cat([(samples - level) / unit, 2 * level - 1, 6 * sigma / unit - 1.5, bend - 0.5], 1)
        return fuse(self, self._body, features, samples / unit).mul_(unit)

    def _body(self, features: Tensor, samples: Tensor) -> Tensor:
        x = self.stem(features)
        for group, upsampler in zip(self.groups, self.upsamplers, strict=True):
            x = upsampler(ops.add(group(x), x))
        x = self.head(x)
        factor, linear = self.head_factor, None
        if self.config.skip:
            whole = factor == self.config.factor
            zeros = self.skip_weight.new_zeros(len(self.skip_weight))
            linear = ops.conv(samples, self.skip_weight, zeros, x if whole else None, exact=True, repeat=True)
            if whole:
                return ops.shuffle(linear, factor)
        x = ops.shuffle(x, factor) if factor > 1 else x
        return x if linear is None else ops.add(x, ops.shuffle(linear, self.config.factor))


def _blur(x: Tensor) -> Tensor:
    """The mean of 5 x 5 pixels, with the edges repeated."""
    height, width = x.shape[2:]
    x = F.pad(x, (2,) * 4, mode="replicate")
    x = sum((x[:, :, i : i + height] for i in range(1, 5)), x[:, :, :height])
    return sum((x[..., i : i + width] for i in range(1, 5)), x[..., :width]) / 25
