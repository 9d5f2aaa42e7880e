"""Running a network over a mosaic of any size: tiles in parallel, results in order."""

import contextvars
import itertools
import math
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor, nn

from rawlift.errors import ModelError, UsageError
from rawlift.models.store import resolve_model
from rawlift.models.uddsformer import UDDSFormer
from rawlift.pipeline.devices import find_device, placed, tile_side
from rawlift.pipeline.tiling import Tile, plan_tiles, read_window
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
    model: str | Path | nn.Module = "fast",
    *,
    device: str | None = None,
    threads: int | None = None,
) -> NDArray[np.float32]:
    """Denoise, demosaic and enlarge H x W floats that have black at 0 and white at 1.

    `noise` is (shot, read) with variance = shot * x + read; by default it is measured. `scale` defaults to the
    model's own, which for "fast" and "best" is 1. The result is sH x sW x 3 in the mosaic's units, unclipped,
    with no white balance or colour applied.
    """
    values, pattern, network = check_mosaic(mosaic), check_pattern(pattern), resolve_model(model, scale)
    levels = estimate_noise(values) if noise is None else check_noise(noise)
    height, width = values.shape
    result = np.empty((height * network.scale, width * network.scale, 3), np.float32)

    def paste(tile: Tile) -> None:
        height, width, _ = tile.pixels.shape
        target, rows = result[tile.y : tile.y + height, tile.x : tile.x + width], max(_STRIP // width, 1)
        for top, channel in itertools.product(range(0, height, rows), range(3)):
            target[top : top + rows, :, channel] = tile.pixels[top : top + rows, :, channel]

    region = Rect(0, 0, width, height)
    deque(restore_tiles(values, pattern, levels, network, region=region, device=device, threads=threads, finish=paste))
    return result


def restore_tiles(
    mosaic: NDArray[Any],
    pattern: str,
    noise: Noise,
    model: UDDSFormer,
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
    usual, target = torch.get_num_threads(), find_device(device)
    workers = usual if threads is None else threads
    if not 1 <= workers <= 1024:
        raise UsageError(f"threads must be from 1 to 1024, not {threads}")
    step = math.lcm(model.multiple, align // math.gcd(align, model.scale))
    cores = plan_tiles(
        region, tile_side(model, target, workers), model.halo, step, workers if target.type == "cpu" else 1
    )
    shot, read = (torch.tensor(level, dtype=torch.float32).view(1, 1, 1, 1) for level in noise)

    @torch.no_grad()
    def work(network: Callable[[Tensor], Tensor], core: Rect) -> T:
        window, inner = read_window(mosaic, pattern, core, model.halo, model.multiple)
        x, y, width, height = inner.times(model.scale)
        planes = network(model.encode(torch.from_numpy(window)[None, None], shot, read))
        planes = planes[:, :, y : y + height, x : x + width]
        for strip in planes.split(max(_STRIP // width, 1), 2):  # A strip stays in cache.
            if not math.isfinite(strip.copy_(model.decode(strip, shot, read)).sum()):
                raise ModelError("the model gave values that are not finite")
        place = core.moved(-region.x, -region.y).times(model.scale)
        return finish(Tile(place.y, place.x, planes[0].permute(1, 2, 0).numpy()))

    # Threads share the tiles, so each runs PyTorch alone.
    pool = ThreadPoolExecutor(workers, initializer=torch.set_num_threads, initargs=(1,))
    running: deque[Future[T]] = deque()
    with placed(model, target) as network:
        try:
            for core in cores:
                running.append(pool.submit(contextvars.copy_context().run, work, network, core))
                if len(running) > workers:
                    yield running.popleft().result()
            while running:
                yield running.popleft().result()
        finally:
            pool.shutdown(cancel_futures=True)
            torch.set_num_threads(usual)
