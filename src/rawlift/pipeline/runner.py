"""Running a network over a region of any size: tiles in parallel, results in order."""

import contextvars
import math
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

import torch
from torch import Tensor

from rawlift.errors import ModelError, UsageError
from rawlift.models.network import Network
from rawlift.pipeline.devices import Forward, find_device, placed, tile_side
from rawlift.pipeline.tiling import plan_tiles
from rawlift.sensor.geometry import Rect

T = TypeVar("T")


def check_finite(values: Tensor) -> None:
    if not math.isfinite(values.sum()):
        raise ModelError("the model gave values that are not finite")


def run_tiles(
    model: Network,
    region: Rect,
    work: Callable[[Forward, Rect], T],
    *,
    align: int = 1,
    survey: Callable[[], Tensor] | None = None,
    device: str | None = None,
    threads: int | None = None,
) -> Iterator[T]:
    """`work(forward, core)` for each tile, row by row, in worker threads.

    Tiles start at multiples of `align` output pixels. Several tiles share the gates of the input that `survey` makes.
    """
    usual, target = torch.get_num_threads(), find_device(device)
    count = usual if threads is None else threads
    if not 1 <= count <= 1024:
        raise UsageError(f"threads must be from 1 to 1024, not {threads}")
    workers, each = (count, 1) if model.streams or target.type != "cpu" else (1, count)
    step = math.lcm(model.multiple, align // math.gcd(align, model.scale))
    side = tile_side(model, target, workers)
    cores = plan_tiles(region, side, model.halo, step, workers if target.type == "cpu" else 1)
    pool = ThreadPoolExecutor(workers, initializer=torch.set_num_threads, initargs=(each,))
    running: deque[Future[T]] = deque()
    try:
        torch.set_num_threads(count)
        with placed(model, target, survey() if survey and len(cores) > 1 else None) as forward, pool:
            try:
                for core in cores:
                    running.append(pool.submit(contextvars.copy_context().run, torch.no_grad()(work), forward, core))
                    if len(running) > workers:
                        yield running.popleft().result()
                while running:
                    yield running.popleft().result()
            finally:
                pool.shutdown(cancel_futures=True)
    finally:
        torch.set_num_threads(usual)
