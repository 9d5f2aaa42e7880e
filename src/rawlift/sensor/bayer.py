"""Bayer patterns. A pattern names the colours of a mosaic's top left 2x2 cell, row by row."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rawlift.errors import UsageError, require
from rawlift.sensor.geometry import Rect, stored_rect

MAX_PIXELS = 400_000_000
PATTERNS = ("RGGB", "BGGR", "GRBG", "GBRG")
SITES = ((0, 0), (0, 1), (1, 0), (1, 1))


def check_pattern(pattern: str) -> str:
    require(str(pattern).upper() in PATTERNS, f"the pattern must be one of {', '.join(PATTERNS)}, not {pattern!r}")
    return pattern.upper()


def check_mosaic(mosaic: ArrayLike) -> NDArray[np.floating[Any]]:
    values = np.asarray(mosaic)
    if values.ndim != 2 or values.dtype.kind != "f" or min(values.shape) < 2:
        raise UsageError(f"a mosaic is H x W floats, black 0 and white 1, not {values.dtype} of shape {values.shape}")
    require(values.size <= MAX_PIXELS, f"the mosaic is over the limit of {MAX_PIXELS // 10**6} megapixels")
    require(np.isfinite([values.min(), values.max()]).all().item(), "the mosaic holds NaN or infinite values")
    return values


def planes(mosaic: NDArray[Any]) -> list[NDArray[Any]]:
    """Views of the four sites of the cell, in the order of a pattern's letters."""
    return [mosaic[row::2, column::2] for row, column in SITES]


def channels(pattern: str, shape: tuple[int, ...], y: int = 0, x: int = 0) -> NDArray[np.uint8]:
    """The channel (red 0, green 1, blue 2) of each pixel of a window whose corner is at row y, column x.

    >>> channels("RGGB", (2, 3), x=1).tolist()
    [[1, 0, 1], [2, 1, 2]]
    """
    cell = np.array(["RGB".index(letter) for letter in pattern], np.uint8).reshape(2, 2)
    return np.tile(np.roll(cell, (y, x), (0, 1)), (shape[0] // 2 + 1, shape[1] // 2 + 1))[: shape[0], : shape[1]]


def upright_pattern(pattern: str, shape: tuple[int, ...], orientation: int) -> str:
    """The pattern of a mosaic after `geometry.upright`.

    >>> upright_pattern("RGGB", (4, 6), 3), upright_pattern("RGGB", (5, 7), 3)
    ('BGGR', 'RGGB')
    """
    origins = (stored_rect(Rect(column, row, 1, 1), shape, orientation) for row, column in SITES)
    return "".join(pattern[origin.y % 2 * 2 + origin.x % 2] for origin in origins)
