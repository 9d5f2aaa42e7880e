"""Enlarging an ordinary picture of any size."""

import math
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor
from torch.nn import functional as F

from rawlift.errors import InputError, ModelError, OutputError, UsageError, require
from rawlift.files import rendered
from rawlift.files.atomic import atomic_write
from rawlift.files.pictures import Picture
from rawlift.models.network import RGBNetwork
from rawlift.models.skip import bicubic
from rawlift.models.store import Model, resolve_rgb
from rawlift.pipeline.devices import Forward
from rawlift.pipeline.runner import check_finite, run_tiles
from rawlift.pipeline.tiling import Tile, joined, read_window
from rawlift.sensor.bayer import MAX_PIXELS
from rawlift.sensor.geometry import Rect

_BLEED, _PATCH = 8, 64


def upscale(
    image: ArrayLike,
    scale: int | None = None,
    model: Model = "cfat-tiny",
    *,
    device: str | None = None,
    threads: int | None = None,
) -> NDArray[Any]:
    """Enlarge H x W or H x W x C pixels: grey or RGB, and then perhaps alpha. The result is of the same kind.

    They are uint8, uint16, or floats from 0 to 1, which come back unclipped. `scale` defaults to the model's own,
    and to 2 for a family. For pixels that come from a JPEG, choose the family "cfat-tiny-jpeg".
    """
    palette = getattr(image, "mode", None) in ("P", "PA", "CMYK")
    require(not palette, "convert a palette or CMYK picture to RGB or RGBA first")
    given, network = np.asarray(image), resolve_rgb(model, scale)
    pixels = _checked(given)
    result = np.empty((len(pixels) * network.scale, pixels.shape[1] * network.scale, pixels.shape[2]), pixels.dtype)
    for y, x, block in upscale_tiles(pixels, network, device, threads):
        result[y : y + len(block), x : x + block.shape[1]] = block
    return result if given.ndim == 3 else result[..., 0]


def _checked(image: NDArray[Any]) -> NDArray[Any]:
    shaped = image.size > 0 and (image.ndim == 2 or (image.ndim == 3 and image.shape[2] <= 4))
    require(shaped, f"a picture is H x W, or H x W x C with 1 to 4 channels, not {image.shape}")
    require(image.shape[0] * image.shape[1] <= MAX_PIXELS, f"the picture is over {MAX_PIXELS // 10**6} megapixels")
    image = image.astype(image.dtype.newbyteorder("="), copy=False)
    if image.dtype.kind == "f":
        require(bool(image.min() >= -1 and image.max() <= 2), "a picture in floats runs from 0 to 1, with no NaN")
    else:
        require(image.dtype in (np.uint8, np.uint16), f"a picture is uint8, uint16 or float, not {image.dtype}")
    return np.atleast_3d(image)


def upscale_tiles(pixels: NDArray[Any], model: RGBNetwork, device: str | None, threads: int | None) -> Iterator[Tile]:
    (height, width, channels), scale = pixels.shape, model.scale
    white, colours = 1 if pixels.dtype.kind == "f" else np.iinfo(pixels.dtype).max, 3 if channels > 2 else 1

    def read(core: Rect, halo: int) -> tuple[Tensor, Tensor, Rect]:
        window, inner = read_window(pixels, core, halo, model.multiple, model.padding)
        colour, alpha = (torch.from_numpy(window).permute(2, 0, 1)[None] / white).tensor_split([colours], 1)
        return (_bleed(colour, alpha) if alpha.numel() else colour).expand(1, 3, -1, -1).contiguous(), alpha, inner

    def survey() -> Tensor:
        """Patches from all over the picture, side by side."""
        side, cells = max(_PATCH, model.multiple), min(max(math.isqrt(height * width // 16) // _PATCH, 3), 8)
        tops, lefts = ([int((i + 0.5) / cells * size) // side * side for i in range(cells)] for size in (height, width))
        rows = [[read(Rect(x, y, side, side), 0)[0] for x in lefts] for y in tops]
        return torch.cat([torch.cat(row, 3) for row in rows], 2)

    def work(forward: Forward, core: Rect) -> Tile:
        colour, alpha, inner = read(core, model.halo)
        x, y, columns, rows = inner.times(scale)
        out = forward(colour)
        check_finite(out)
        planes = list(out[0] if colours == 3 else out.mean(1))
        planes += list(bicubic(alpha, scale)[0].clamp_(0, 1)) if alpha.numel() else []
        block = np.empty((rows, columns, channels), pixels.dtype)
        for channel, plane in enumerate(plane[y : y + rows, x : x + columns] for plane in planes):
            block[..., channel] = (plane if white == 1 else plane.mul_(white).add_(0.5).clamp_(0, white)).numpy()
        return Tile(core.y * scale, core.x * scale, block)

    return run_tiles(model, Rect(0, 0, width, height), work, survey=survey, device=device, threads=threads)


def _bleed(colour: Tensor, alpha: Tensor) -> Tensor:
    """Spread visible colours into wholly transparent pixels, whose own would show as a fringe."""
    known = (alpha > 0).float()
    if known.all():
        return colour
    sums = torch.cat([colour * known, known], 1)
    for _ in range(_BLEED):
        near = F.avg_pool2d(sums, 3, 1, 1)
        sums = torch.where(sums[:, -1:] > 0, sums, near / near[:, -1:].clamp(min=1e-6))
    return torch.where(sums[:, -1:] > 0, sums[:, :-1], colour)


def write_upscaled(
    picture: Picture,
    source: Path,
    target: Path,
    kind: str,
    model: RGBNetwork,
    *,
    overwrite: bool,
    device: str | None,
    threads: int | None,
    progress: Callable[[float], None],
) -> None:
    """Stream the result into a file, whole or not at all."""
    pixels = picture.pixels
    if target.exists() and target.samefile(source):
        raise UsageError(f"{target}: is a source, and sources are never written to")
    if picture.frames > 1:
        raise InputError(f"{source}: holds {picture.frames} frames or pages; save them apart")
    if kind == "jpg" and pixels.shape[2] in (2, 4):
        if pixels[..., -1].min() < np.iinfo(pixels.dtype).max:
            raise OutputError(f"{target}: a JPEG cannot hold transparency; write a PNG, TIFF or WebP")
        pixels = pixels[..., :-1]
    height, width = (side * model.scale for side in pixels.shape[:2])
    rendered.check_fits(target, kind, width, height, pixels[0, 0].nbytes)

    def bands() -> Iterator[NDArray[Any]]:
        done = 0
        for band in joined(upscale_tiles(pixels, model, device, threads), width):
            yield band
            progress((done := done + len(band)) / height)

    try:
        with atomic_write(target, overwrite=overwrite) as file:
            metadata = picture.metadata.resized(width, height, model.scale)
            rendered.WRITERS[kind](file, width, height, bands(), metadata, picture.look)
    except ModelError as error:
        raise ModelError(f"{source}: {error}") from error
