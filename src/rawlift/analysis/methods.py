"""What can be scored: networks, classical baselines, and the self-ensemble of either."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor
from torch.nn import functional as F

from rawlift.analysis.protocols import Protocol, as_batch
from rawlift.errors import require
from rawlift.models.config import Config
from rawlift.models.network import Network
from rawlift.models.skip import malvar
from rawlift.models.store import resolve
from rawlift.pipeline.restore import restore
from rawlift.pipeline.tiling import read_window
from rawlift.pipeline.upscale import upscale
from rawlift.sensor.bayer import channels, upright_pattern
from rawlift.sensor.degradation import resize
from rawlift.sensor.geometry import Rect, upright
from rawlift.sensor.noise import Noise

Pixels = NDArray[np.float32]


@dataclass(frozen=True)
class Method:
    name: str
    scale: int
    run: Callable[[Pixels, str, Noise], Pixels]
    """From a mosaic with its pattern and noise, or from a picture, which has no use for them."""
    takes_rgb: bool = False
    gives_mosaic: bool = False
    usual: str = "sigma10"
    """The protocol when none is named."""

    def check(self, protocol: Protocol) -> None:
        kind = "enlarges pictures" if self.takes_rgb else "restores mosaics"
        require(
            self.takes_rgb == protocol.takes_rgb, f"{self.name} {kind}, so the protocol {protocol.name} does not fit"
        )


def of_network(name: str, model: Network, device: str | None = None, threads: int | None = None) -> Method:
    if not isinstance(model.config, Config):
        return Method(
            name,
            model.scale,
            lambda x, *_: upscale(x, None, model, device=device, threads=threads),
            True,
            usual="bicubic",
        )
    return Method(
        name,
        model.scale,
        lambda x, pattern, noise: restore(x, pattern, noise, None, model, device=device, threads=threads),
        gives_mosaic=model.config.gives_mosaic,
        usual={"none": "sigma0", "variance": "gp"}.get(model.config.noise, "sigma10"),
    )


def _bilinear(mosaic: Tensor) -> Tensor:
    sites = torch.from_numpy(channels("RGGB", mosaic.shape[2:])) == torch.arange(3).view(3, 1, 1)
    line = torch.tensor([1.0, 2.0, 1.0])
    square, cross = line[:, None] * line, torch.tensor([[0.0, 1, 0], [1, 4, 1], [0, 1, 0]])
    return F.conv2d(mosaic * sites, torch.stack([square, cross, square])[:, None] / 4, padding=1, groups=3)


def _demosaic(method: Callable[[Tensor], Tensor], mosaic: Pixels, pattern: str, scale: int) -> Pixels:
    window, (x, y, width, height) = read_window(mosaic, Rect(0, 0, *mosaic.shape[::-1]), 0, 2, 2, pattern)
    picture = method(F.pad(as_batch(window), (2,) * 4, mode="reflect"))[:, :, y + 2 :, x + 2 :][..., :height, :width]
    return _bicubic(picture[0].permute(1, 2, 0).numpy(), scale)


def _bicubic(pixels: Pixels, scale: int) -> Pixels:
    return resize(as_batch(pixels), up=scale)[0].permute(1, 2, 0).numpy()


def _lanczos(pixels: Pixels, scale: int) -> Pixels:
    size = pixels.shape[1] * scale, pixels.shape[0] * scale
    planes = (Image.fromarray(pixels[..., c]).resize(size, Image.Resampling.LANCZOS) for c in range(3))
    return np.dstack(list(map(np.asarray, planes)))


_DEMOSAICS, _ENLARGEMENTS = {"bilinear": _bilinear, "malvar": malvar}, {"bicubic": _bicubic, "lanczos": _lanczos}


def named(name: str, scale: int | None, device: str | None = None, threads: int | None = None) -> Method:
    """A baseline, or whatever names a model. The demosaics enlarge by the bicubic filter."""
    if name not in _DEMOSAICS | _ENLARGEMENTS:
        return of_network(name, resolve(name, scale), device, threads)
    factor = (1 if name in _DEMOSAICS else 2) if scale is None else scale
    require(1 <= factor <= 4, f"the scale must be from 1 to 4, not {scale}")
    if name in _DEMOSAICS:
        return Method(name, factor, lambda x, pattern, _: _demosaic(_DEMOSAICS[name], x, pattern, factor))
    return Method(name, factor, lambda x, *_: _ENLARGEMENTS[name](x, factor), True, usual="bicubic")


def ensemble(method: Method) -> Method:
    """The mean over the eight flips and turns. A mosaic's pattern turns with it."""
    require(not method.gives_mosaic or method.scale == 1, "an enlarged mosaic has no self-ensemble")

    def run(x: Pixels, pattern: str, noise: Noise) -> Pixels:
        total = method.run(x, pattern, noise).copy()
        for turn in range(2, 9):
            view = upright(total, turn)
            view += method.run(upright(x, turn), upright_pattern(pattern, x.shape[:2], turn), noise)
        return total / np.float32(8)

    return replace(method, name=f"{method.name}+", run=run)
