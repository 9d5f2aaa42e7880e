"""Cutting a mosaic or a picture of any size into tiles that a model can take."""

import itertools
import math
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rawlift.sensor.geometry import Rect


class Tile(NamedTuple):
    """H x W x C pixels, and where they lie in the enlarged region."""

    y: int
    x: int
    pixels: NDArray[Any]


def _edges(length: int, parts: int, align: int) -> list[int]:
    cells = math.ceil(length / align)
    return [min(math.ceil(cells * part / parts) * align, length) for part in range(parts + 1)]


def plan_tiles(region: Rect, side: int, halo: int, align: int, workers: int) -> list[Rect]:
    """Row by row, the grid that `workers` finish soonest, with corners at multiples of `align` from the region's.

    A tile has at most the area of a square of this side.
    """
    side = max(side // align, 1) * align

    def cuts(length: int) -> list[list[int]]:
        least, most = math.ceil(length / side), math.ceil(length / align)
        return [_edges(length, parts, align) for parts in range(least, min(least + workers, most) + 1)]

    def duration(grid: tuple[list[int], list[int]]) -> int:
        rounds = math.ceil((len(grid[0]) - 1) * (len(grid[1]) - 1) / workers)
        return rounds * math.prod(edges[1] + halo * min(len(edges) - 2, 2) for edges in grid)

    # Of two equal grids the one with narrower tiles comes first, because its rows fit the cache better.
    rows, columns = min(itertools.product(cuts(region.height), cuts(region.width)), key=duration)
    return [
        Rect(region.x + left, region.y + top, right - left, bottom - top)
        for top, bottom in itertools.pairwise(rows)
        for left, right in itertools.pairwise(columns)
    ]


def read_window(
    pixels: NDArray[Any], core: Rect, halo: int, multiple: int, padding: int, pattern: str | None = None
) -> tuple[NDArray[np.float32], Rect]:
    """A window around `core`, and where the core lies in it.

    It starts at a `multiple`, and its far edges are mirrored up to a multiple of `padding`.
    A mosaic, which has a `pattern`, is also mirrored by a row or column to make it RGGB.
    """
    spans, pads, corner = [], [], []
    leads = divmod(pattern.index("R"), 2) if pattern else (0, 0)
    for lead, start, length, size in zip(
        leads, (core.y, core.x), (core.height, core.width), pixels.shape, strict=False
    ):
        low = max(start + lead - halo, 0) // multiple * multiple - lead
        high = math.ceil(max(min(start + length + halo - lead, size) + lead, start + length) / padding) * padding - lead
        spans.append(slice(max(low, 0), high))
        pads.append((max(-low, 0), max(high - size, 0)))
        corner.append(start - low)
    window = pixels[spans[0], spans[1]].astype(np.float32, copy=False)
    window = np.pad(window, pads, "reflect") if pattern else np.pad(window, [*pads, (0, 0)], "symmetric")
    return np.ascontiguousarray(window), Rect(corner[1], corner[0], core.width, core.height)


def joined(blocks: Iterable[tuple[int, int, NDArray[Any]]], width: int) -> Iterator[NDArray[Any]]:
    """Whole rows of blocks. Each row's blocks come from left to right, and rows are completed from the top down."""
    rows: dict[int, list[NDArray[Any]]] = {}
    for y, x, block in blocks:
        rows.setdefault(y, []).append(block)
        if x + block.shape[1] == width:
            yield np.concatenate(rows.pop(y), axis=1)
