"""The benchmark protocols: how a photo is degraded, and what of the result is scored."""

import re
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional as F

from rawlift.analysis.metrics import luma
from rawlift.errors import InputError, require
from rawlift.files.datasets import Photo
from rawlift.files.pictures import through_jpeg
from rawlift.sensor.degradation import (
    Camera,
    add_noise,
    downscale,
    downscale_8_bit,
    draw_noise,
    mosaic,
    render,
    unprocess,
)
from rawlift.sensor.noise import CAMERA_NOISE, Noise

SMALLEST = 32


class Trial(NamedTuple):
    given: NDArray[np.float32]
    """An RGGB mosaic, or a small picture."""
    noise: Noise
    target: Tensor
    camera: Camera | None = None
    """The one in whose linear RGB both are."""

    def shown(self, picture: Tensor) -> Tensor:
        """As 8-bit values. A mosaic is not rendered."""
        rendered = render(picture, self.camera) if self.camera and picture.shape[1] == 3 else picture.clamp(0, 1)
        return (255 * rendered + 0.5).floor()


def as_batch(pixels: NDArray[Any]) -> Tensor:
    """H x W or H x W x C pixels as one picture from 0 to 1."""
    white = 1 if pixels.dtype.kind == "f" else np.iinfo(pixels.dtype).max
    return torch.from_numpy(np.atleast_3d(pixels) / np.float32(white)).permute(2, 0, 1)[None].contiguous()


def as_bytes(picture: Tensor) -> NDArray[np.uint8]:
    """One picture from 0 to 1 as H x W x C."""
    return (255 * picture[0].clamp(0, 1) + 0.5).byte().permute(1, 2, 0).contiguous().numpy()


@dataclass(frozen=True)
class Protocol:
    name: str

    def __post_init__(self) -> None:
        require(
            bool(re.fullmatch(r"sigma[0-9]{1,3}(\.[0-9]+)?|low|mid|high|gp|bicubic|jpeg([1-9][0-9]?|100)", self.name)),
            f"{self.name!r} is not a protocol; there are sigmaN, low, mid, high, gp, bicubic and jpegN",
        )

    @property
    def takes_rgb(self) -> bool:
        return self.name.startswith(("bicubic", "jpeg"))

    def describe(self, scale: int, gives_mosaic: bool = False) -> str:
        reduced = f"reduced {scale} times by MATLAB's bicubic filter"
        if self.takes_rgb:
            jpeg = f", saved as a JPEG of quality {self.name[4:]}" * self.name.startswith("jpeg")
            return f"8-bit sRGB {reduced} (the set's own files, if any){jpeg}; scored on luma, {scale} pixels cropped"
        if self.name.startswith("sigma"):
            source, noise, scored = "sRGB", f"Gaussian noise of {self.name[5:]} levels in 255", "8-bit RGB"
        else:
            source, scored = "camera-linear RGB", "8-bit RGB after the forward ISP"
            fixed = CAMERA_NOISE.get(self.name)
            noise = "shot {:g} and read {:g}".format(*fixed) if fixed else "a random camera and noise for each photo"
        scored = "the mosaic's four planes at 8 bits" if gives_mosaic else scored
        return f"{source}{f' {reduced}' * (scale > 1)}, RGGB, {noise}, seed 0; scored on {scored}, no border cropped"

    def trial(self, photo: Photo, scale: int, generator: torch.Generator) -> Trial:
        if min(photo.pixels.shape[:2]) < SMALLEST:
            raise InputError(f"{photo.name}: is under {SMALLEST} pixels a side, too small to score")
        in_camera = not self.takes_rgb and not self.name.startswith("sigma")
        if photo.linear and not (in_camera and photo.camera):
            lack = "has no metadata to render it by" if in_camera else "needs the protocol gp, low, mid or high"
            raise InputError(f"{photo.name}: is camera-linear, and {lack}")
        return self._picture(photo, scale) if self.takes_rgb else self._mosaic(photo, scale, in_camera, generator)

    def _mosaic(self, photo: Photo, scale: int, in_camera: bool, generator: torch.Generator) -> Trial:
        height, width = (side - side % (2 * scale) for side in photo.pixels.shape[:2])
        clean, camera = as_batch(photo.pixels[:height, :width]), None
        small = downscale(clean, scale)
        if photo.camera:
            camera = Camera.of(torch.tensor(photo.camera[0]), torch.tensor(photo.camera[1]), torch.ones(1))
        elif in_camera:
            camera = Camera.drawn(1, generator) if self.name == "gp" else Camera.reference()
            clean, small = unprocess(clean, camera), unprocess(small, camera)
        if self.name == "gp":
            noise = Noise(*map(float, draw_noise(1, generator)))
        else:
            noise = CAMERA_NOISE.get(self.name) or Noise(0.0, (float(self.name[5:]) / 255) ** 2)
        return Trial(add_noise(mosaic(small), *noise, generator)[0, 0].numpy(), noise, clean, camera)

    def _picture(self, photo: Photo, scale: int) -> Trial:
        sides = [side // scale for side in photo.pixels.shape] if photo.small is None else photo.small.shape
        clean = as_batch(photo.pixels[: sides[0] * scale, : sides[1] * scale])
        small = as_bytes(downscale_8_bit(clean, scale) if photo.small is None else as_batch(photo.small))
        small = through_jpeg(small, int(self.name[4:])) if self.name.startswith("jpeg") else small
        return Trial(np.divide(small, 255, dtype=np.float32), Noise(0.0, 0.0), clean)

    def compared(self, result: NDArray[np.float32], trial: Trial, scale: int) -> tuple[Tensor, Tensor]:
        """What the metrics get of a result and of its target."""
        both = as_batch(result), trial.target
        if result.ndim == 2:
            both = F.pixel_unshuffle(both[0], 2), F.pixel_unshuffle(mosaic(both[1]), 2)
        a, b = map(trial.shown, both)
        inner = ..., slice(scale, -scale), slice(scale, -scale)
        return (luma(a)[inner], luma(b)[inner]) if self.takes_rgb else (a, b)
