"""What the tiler needs to know of a network, whether PyTorch or ONNX Runtime runs it."""

import math
from typing import ClassVar

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from rawlift.models.cfat_config import CFATConfig
from rawlift.models.config import Config
from rawlift.sensor.stabilise import Stabiliser


class Network(nn.Module):
    architecture: ClassVar[str]
    config: Config | CFATConfig
    multiple: int
    """Tiles start at multiples of this."""
    bytes_per_pixel: int
    """A bound on the memory that whole maps need for each input pixel."""
    streams: bool = False
    """Whether the CPU kernels keep a few rows at a time. Otherwise they keep whole maps, and threads share a tile."""
    size: tuple[int, int] | None = None
    """The rows and columns of the input tensor, for a graph that has them fixed."""

    @property
    def scale(self) -> int:
        return self.config.scale

    @property
    def halo(self) -> int:
        """Input pixels around a tile, beyond which the input has no visible effect on it."""
        return self.multiple

    @property
    def padding(self) -> int:
        """A tile is mirrored up to a multiple of this. A graph of fixed size pads for itself."""
        return 2 if self.size else self.multiple


class RawNetwork(Network):
    """Maps the packed tensor of `encode` to a picture, or a packed mosaic, for `decode`."""

    architecture = "uddsformer"
    config: Config

    def __init__(self, config: Config) -> None:
        super().__init__()
        self.config, self.multiple = config, 2 * math.lcm(config.window, 16)
        maps, finest = 8 + 2 * config.mlp_ratio, config.factor // config.head_factor
        self.bytes_per_pixel = maps * max(group.width for group in config.groups) * finest**2 + 48 * self.scale**2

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


class RGBNetwork(Network):
    """Enlarges RGB from 0 to 1. `forward` also takes the result of `gates`, in place of pooling its own input."""

    architecture = "cfat"
    config: CFATConfig

    def __init__(self, config: CFATConfig) -> None:
        super().__init__()
        self.config, self.multiple = config, math.lcm(config.multiple, 32)
        self.bytes_per_pixel = 40 * config.width + 96 * self.scale**2

    def gates(self, x: Tensor) -> list[Tensor]:
        """The logits of each channel attention."""
        raise NotImplementedError
