"""The benchmark protocols: how a photo is degraded, and how the result is scored."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from statistics import fmean
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from rawlift.errors import UsageError
from rawlift.sensor.degradation import Camera, add_noise, downscale, mosaic, render, unprocess
from rawlift.sensor.noise import CAMERA_NOISE, Noise

Restorer = Callable[[NDArray[np.float32], Noise], NDArray[np.float32]]
"""From an RGGB mosaic and its noise to H x W x 3."""


@dataclass(frozen=True)
class Protocol:
    noise: Noise
    camera: bool
    """Whether the noise is added in the reference camera's linear RGB, or straight to sRGB."""

    @classmethod
    def named(cls, name: str) -> "Protocol":
        """A level of the camera protocol, or Gaussian noise in 8-bit levels, such as "sigma10"."""
        if name in CAMERA_NOISE:
            return cls(CAMERA_NOISE[name], camera=True)
        if name.startswith("sigma") and name[5:].isdecimal():
            return cls(Noise(0.0, (int(name[5:]) / 255) ** 2), camera=False)
        raise UsageError(f"{name!r} is not a protocol; there are {', '.join(CAMERA_NOISE)} and sigma0, sigma10...")

    def degrade(self, photo: NDArray[Any], scale: int, generator: torch.Generator) -> tuple[Tensor, Tensor]:
        """The noisy mosaic and the clean target."""
        height, width = (side - side % (2 * scale) for side in photo.shape[:2])
        clean = _as_batch(photo[:height, :width] / np.float32(np.iinfo(photo.dtype).max))
        small = downscale(clean, scale)
        if self.camera:
            clean, small = (unprocess(x, Camera.reference()) for x in (clean, small))
        return add_noise(mosaic(small), *self.noise, generator), clean

    def psnr(self, result: Tensor, target: Tensor) -> float:
        """On 8-bit RGB, with no border cropped."""
        shown = (render(x, Camera.reference()) if self.camera else x.clamp(0, 1) for x in (result, target))
        a, b = ((255 * x + 0.5).floor() for x in shown)
        return float(10 * torch.log10(255**2 / (a - b).square().mean(dtype=torch.float64)))


def _as_batch(pixels: NDArray[np.float32]) -> Tensor:
    return torch.from_numpy(pixels).permute(2, 0, 1)[None].contiguous()


def score(photos: Iterable[NDArray[Any]], protocol: Protocol, restorer: Restorer, scale: int) -> float:
    """The mean PSNR in dB, with noise from seed 0."""
    generator = torch.Generator().manual_seed(0)
    pairs = (protocol.degrade(photo, scale, generator) for photo in photos)
    return fmean(
        protocol.psnr(_as_batch(restorer(noisy[0, 0].numpy(), protocol.noise)), clean) for noisy, clean in pairs
    )
