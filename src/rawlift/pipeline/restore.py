"""Restoring a mosaic of any size and pattern."""

import itertools
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch.nn import functional as F

from rawlift.models.network import RawNetwork
from rawlift.models.store import Model, resolve_raw
from rawlift.pipeline.devices import Forward
from rawlift.pipeline.runner import check_finite, run_tiles
from rawlift.pipeline.tiling import Tile, read_window
from rawlift.sensor.bayer import check_mosaic, check_pattern
from rawlift.sensor.estimate import estimate_noise
from rawlift.sensor.geometry import Rect
from rawlift.sensor.noise import Noise, check_noise

T = TypeVar("T")
_STRIP = 2**15


def restore(
    mosaic: ArrayLike,
    pattern: str = "RGGB",
    noise: tuple[float, float] | None = None,
    scale: int | None = None,
    model: Model = "fast",
    *,
    device: str | None = None,
    threads: int | None = None,
) -> NDArray[np.float32]:
    """Denoise, demosaic and enlarge H x W floats that have black at 0 and white at 1.

    `noise` is (shot, read) with variance = shot * x + read; by default it is measured. `scale` defaults to the
    model's own, which for "fast" and "best" is 1. The result is sH x sW x 3 in the mosaic's units, unclipped,
    with no white balance or colour applied. A network that gives a mosaic gives sH x sW, RGGB if enlarged.
    """
    values, pattern, network = (
        check_mosaic(mosaic),
        check_pattern(pattern),
        resolve_raw(model, scale, allow_mosaic=True),
    )
    levels = estimate_noise(values) if noise is None else check_noise(noise)
    height, width = values.shape
    channels = 1 if network.config.gives_mosaic else 3
    result = np.empty((height * network.scale, width * network.scale, channels), np.float32)

    def paste(tile: Tile) -> None:
        height, width, _ = tile.pixels.shape
        target, rows = result[tile.y : tile.y + height, tile.x : tile.x + width], max(_STRIP // width, 1)
        for top, channel in itertools.product(range(0, height, rows), range(channels)):
            target[top : top + rows, :, channel] = tile.pixels[top : top + rows, :, channel]

    region = Rect(0, 0, width, height)
    deque(restore_tiles(values, pattern, levels, network, region=region, device=device, threads=threads, finish=paste))
    return result if channels == 3 else result[..., 0]


def restore_tiles(
    mosaic: NDArray[Any],
    pattern: str,
    noise: Noise,
    model: RawNetwork,
    *,
    region: Rect,
    finish: Callable[[Tile], T],
    align: int = 1,
    device: str | None = None,
    threads: int | None = None,
) -> Iterator[T]:
    """`finish(tile)` for each tile of a region, row by row. It runs in the worker threads and may change the tile.

    Tiles start at multiples of `align` output pixels.
    """
    shot, read = (torch.tensor(level, dtype=torch.float32).view(1, 1, 1, 1) for level in noise)

    def work(forward: Forward, core: Rect) -> T:
        window, inner = read_window(mosaic, core, model.halo, model.multiple, model.padding, pattern)
        x, y, width, height = inner.times(model.scale)
        planes = forward(model.encode(torch.from_numpy(window)[None, None], shot, read))
        planes = (F.pixel_shuffle(planes, 2) if model.config.gives_mosaic else planes)[
            ..., y : y + height, x : x + width
        ]
        for strip in planes.split(max(_STRIP // width, 1), 2):  # A strip stays in cache.
            check_finite(strip.copy_(model.decode(strip, shot, read)))
        place = core.moved(-region.x, -region.y).times(model.scale)
        return finish(Tile(place.y, place.x, planes[0].permute(1, 2, 0).numpy()))

    return run_tiles(model, region, work, align=align, device=device, threads=threads)
