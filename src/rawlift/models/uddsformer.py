"""UDDSFormer: joint denoising, demosaicing and super-resolution of an RGGB mosaic."""

import itertools

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from rawlift import ops
from rawlift.errors import UsageError
from rawlift.models.config import Config, Group
from rawlift.models.network import RawNetwork
from rawlift.models.parts import Conv, add_rounding
from rawlift.models.skip import malvar_weights
from rawlift.models.uddsformer_layers import AttentionBlock, ConvUnit, LocalAttentionUpsampler, ShuffleUpsampler
from rawlift.ops.fuse import fuse

_CHANNELS = {"raw": 4, "rgb": 3}
_CONTEXT_GAIN = 4  # In low precision, the level and the noise share a grid with the detail, whose range is wider.


def _units(group: Group, config: Config) -> nn.Sequential:
    return nn.Sequential(
        *(
            AttentionBlock(group.width, config, shifted=group.units[:i].count("a") % 2 == 1)
            if unit == "a"
            else ConvUnit(group.width)
            for i, unit in enumerate(group.units)
        )
    )


def _upsampler(config: Config, index: int, last: bool) -> nn.Module:
    group, shuffled = config.groups[index], config.upsampler == "shuffle"
    if group.factor == 1 or (shuffled and last):
        return nn.Identity()
    number = sum(before.factor > 1 for before in config.groups[:index])
    if not shuffled and all(config.lau[number : number + 1]):
        return LocalAttentionUpsampler(group.width, group.factor)
    return ShuffleUpsampler(group.width, config.groups[index + (not last)].width, group.factor)


class Stage(nn.Module):
    """A stem, groups with their upsamplers, and a head."""

    def build(self, config: Config, number: int) -> None:
        span, stabilised = config.stages[number], config.noise == "stabilised"
        groups = config.groups[span.start : span.stop]
        inputs = _CHANNELS[config.outputs[number - 1][0]] if number else config.inputs + 4 * stabilised
        self.head_factor = groups[-1].factor if config.upsampler == "shuffle" else 1
        self.stem = Conv(inputs, groups[0].width, 3, exact=number > 0 or not stabilised)
        self.groups = nn.ModuleList(_units(group, config) for group in groups)
        self.upsamplers = nn.ModuleList(_upsampler(config, index, index == span[-1]) for index in span)
        outputs = _CHANNELS[config.outputs[number][0]] * self.head_factor**2
        self.head = Conv(groups[-1].width, outputs, 3, exact=not config.skip)

    def unshuffled(self, x: Tensor) -> Tensor:
        x = self.stem(x)
        for group, upsampler in zip(self.groups, self.upsamplers, strict=True):
            x = upsampler(ops.add(group(x), x))
        return self.head(x)

    def shuffled(self, x: Tensor) -> Tensor:
        x = self.unshuffled(x)
        return ops.shuffle(x, self.head_factor) if self.head_factor > 1 else x

    def forward(self, x: Tensor) -> Tensor:
        return fuse(self, self.shuffled, x)


class UDDSFormer(RawNetwork, Stage):
    """It is its own first stage. The packed tensor's sides must be multiples of the window."""

    skip_weight: Tensor

    def __init__(self, config: Config) -> None:
        super().__init__(config)
        self.streams = config.directional
        self.later = nn.ModuleList(Stage() for _ in config.stages[1:])
        for number, stage in enumerate([self, *self.later]):
            stage.build(config, number)
        if config.skip:
            self.register_buffer("skip_weight", malvar_weights(config.scale), persistent=False)
            nn.init.zeros_(self.head.weight)
        add_rounding(self, config.bits)

    def forward(self, packed: Tensor) -> Tensor:
        return self.predictions(packed)[-1]

    def predictions(self, packed: Tensor) -> list[Tensor]:
        """That of each stage. Each feeds the next, so the last one's gradient reaches them all."""
        config, (channels, height, width) = self.config, packed.shape[1:]
        if not ops.is_traced() and (channels != config.inputs or height % config.multiple or width % config.multiple):
            rule = f"{config.inputs} channels and sides that are multiples of {config.multiple}"
            raise UsageError(f"the network takes {rule}; rawlift.restore takes any mosaic")
        return list(itertools.accumulate(self.later, lambda x, stage: stage(x), initial=self._first(packed)))

    @torch.no_grad()
    def adapt_float_weights(self) -> None:
        """Call this once, after copying a full-precision network's weights into one of low precision."""
        if self.config.noise == "stabilised":
            self.stem.weight[:, 4:] /= _CONTEXT_GAIN

    def _first(self, packed: Tensor) -> Tensor:
        features, samples = packed, packed[:, :4]
        unit: Tensor | float = 0.1 if self.config.skip else 1.0
        if self.config.noise == "stabilised":
            # Detail goes in, and the correction comes out, in units that follow the noise. So one set of weights
            # serves every level, and half precision rounds the detail only, however dark or clean the picture is.
            sigma, bend = packed[:, 4:5], packed[:, 5:]
            unit = 2 * sigma[:, :, :1, :1] + 0.03
            level = _blur(samples)
            context = [2 * level - 1, 6 * sigma / unit - 1.5, bend - 0.5]
            context = [_CONTEXT_GAIN * each for each in context] if self.config.bits else context
            detail = (samples - level) / unit
            features = torch.cat([detail, *context], 1)
            if (step := getattr(self.stem.rounding, "input_scale", None)) is not None:
                # If the skip sees what the stem sees, the input's rounding is removed along with the noise.
                samples = level + (detail / step).round() * step * unit
        if not self.config.skip:
            return fuse(self, self.shuffled, features) * unit
        return fuse(self, self._corrected, features, samples / unit).mul_(unit)

    def _corrected(self, features: Tensor, samples: Tensor) -> Tensor:
        factor, zeros = self.config.factor, self.skip_weight.new_zeros(len(self.skip_weight))
        whole = self.head_factor == factor
        x = self.unshuffled(features) if whole else self.shuffled(features)
        linear = ops.conv(samples, self.skip_weight, zeros, x if whole else None, exact=True, repeat=True)
        return ops.shuffle(linear, factor) if whole else ops.add(x, ops.shuffle(linear, factor))


def _blur(x: Tensor) -> Tensor:
    """The mean of 5 x 5 pixels, with the edges repeated."""
    height, width = x.shape[2:]
    x = F.pad(x, (2,) * 4, mode="replicate")
    x = sum((x[:, :, i : i + height] for i in range(1, 5)), x[:, :, :height])
    return sum((x[..., i : i + width] for i in range(1, 5)), x[..., :width]) / 25
