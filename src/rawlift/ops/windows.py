"""Cutting a map into windows: rectangles or triangles, dense or sparse, shifted or overlapping."""

import functools
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional as F

from rawlift.errors import require


@dataclass(frozen=True)
class Windows:
    """A pattern of windows that repeats every `period` pixels. Each holds size x size tokens, in row-major order."""

    size: int
    triangles: bool = False
    """The upper, right, lower and left quarters of a square of twice the size."""
    interval: int = 1
    """The distance between a window's tokens."""
    shift: int = 0
    margin: int = 0
    """How far the keys reach beyond the queries on each side."""

    def __post_init__(self) -> None:
        require(self.size >= 1 and self.interval >= 1, "a window's size and interval must be at least 1")
        simple = not self.triangles and self.interval == 1 and not self.shift
        require(simple or not self.margin, "only dense, unshifted rectangles can overlap")

    @property
    def period(self) -> int:
        return self.size * (1 + self.triangles) * self.interval

    @property
    def lead(self) -> int:
        """The row and column at which the pattern starts."""
        return self.shift % self.period

    def offsets(self, keys: bool = False) -> NDArray[np.int64]:
        """(windows, tokens, 2): the row and column of each query or key within one period."""
        return _offsets(self.size, self.triangles, self.interval, self.margin * keys)

    def places(self, device: torch.device, keys: bool = False) -> Tensor:
        """`offsets` as a tensor."""
        return _tensor(self, self.margin * keys, False, device)


@functools.cache
def _offsets(size: int, triangles: bool, interval: int, margin: int) -> NDArray[np.int64]:
    if triangles:
        row, column = np.indices((2 * size, 2 * size))
        upper = (column > row) & (row + column < 2 * size)
        shapes = [np.argwhere(np.rot90(upper, -turns)) for turns in range(4)]
    else:
        shapes = [np.argwhere(np.ones((size + 2 * margin,) * 2)) - margin]
    return np.stack([shape * interval + phase for phase in np.ndindex(interval, interval) for shape in shapes])


def table(size: int, triangles: bool, interval: int, margin: int, inverse: bool) -> NDArray[np.int64]:
    """The offsets or, if `inverse`, the number of each pixel's token within one period."""
    values = _offsets(size, triangles, interval, margin)
    return np.lexsort(values.reshape(-1, 2).T[::-1]) if inverse else np.ascontiguousarray(values)


def _tensor(windows: Windows, margin: int, inverse: bool, device: torch.device) -> Tensor:
    key = windows.size, windows.triangles, windows.interval, margin, inverse
    if torch.compiler.is_dynamo_compiling():
        from rawlift.ops.cuda.tables import kept_table

        return kept_table(*key, device)
    return torch.tensor(table(*key), device=device)


def partition(x: Tensor, windows: Windows, keys: bool = False) -> Tensor:
    """From (batch, channel, row, column) to (batch, window, token, channel). The shift wraps; margins are zero."""
    (height, width), margin, offsets = x.shape[2:], windows.margin * keys, windows.places(x.device, keys)
    rows, columns = (
        (torch.arange(0, side, windows.period, device=x.device)[:, None] + along + windows.lead) % (side + 2 * margin)
        for side, along in zip((height, width), (offsets.reshape(-1, 2) + margin).unbind(1), strict=True)
    )
    tokens = (F.pad(x, (margin,) * 4) if margin else x).flatten(2).transpose(1, 2)
    chosen = tokens.index_select(1, (rows[:, None] * (width + 2 * margin) + columns).flatten())
    return chosen.reshape(x.shape[0], -1, (windows.size + 2 * margin) ** 2, x.shape[1])


def merge(tokens: Tensor, windows: Windows, height: int, width: int) -> Tensor:
    """The inverse of `partition`."""
    period = windows.period
    within = _tensor(windows, 0, True, tokens.device)
    rows, columns = (
        (torch.arange(side, device=tokens.device) + side - windows.lead) % side for side in (height, width)
    )
    start = (rows // period * (period * width))[:, None] + columns // period * period**2
    place = within.index_select(0, ((rows % period * period)[:, None] + columns % period).flatten())
    chosen = tokens.flatten(1, 2).index_select(1, start.flatten() + place)
    return chosen.transpose(1, 2).reshape(tokens.shape[0], tokens.shape[3], height, width)
