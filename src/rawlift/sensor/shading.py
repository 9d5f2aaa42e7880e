"""Lens shading: smooth gains that even out dark, tinted corners."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rawlift.sensor.geometry import Rect


class GainMap(NamedTuple):
    """A grid of gains. `origin` and `spacing` are (down, across), in fractions of the picture's height and width."""

    gains: NDArray[np.float32]
    origin: tuple[float, float]
    spacing: tuple[float, float]
    area: Rect  # The part of the mosaic that it covers.
    sites: tuple[int, ...]  # Its sites of the Bayer cell, 0 to 3.


def shading(
    maps: Sequence[GainMap], pattern: str, shape: tuple[int, ...], rect: Rect, scale: int
) -> NDArray[np.float32]:
    """The 3 x H x W gains for `rect` of a mosaic enlarged by `scale`. Green gets the mean of its two sites."""
    sites = np.ones((4, rect.height, rect.width), np.float32)
    for grid in maps:
        gains, inside = grid.gains, []
        for axis, (pixels, covered) in enumerate(zip(rect.slices, grid.area.slices, strict=True)):
            centres = (np.arange(pixels.start, pixels.stop) + 0.5) / scale
            inside.append(slice(*np.searchsorted(centres, [covered.start, covered.stop])))
            last = gains.shape[axis] - 1
            index = ((centres[inside[-1]] / shape[axis] - grid.origin[axis]) / grid.spacing[axis]).clip(0, last)
            low = index.astype(np.intp)
            before, after = gains.take(low, axis), gains.take(np.minimum(low + 1, last), axis)
            gains = before + (after - before) * np.expand_dims((index - low).astype(np.float32), 1 - axis)
        for site in grid.sites:
            sites[site, inside[0], inside[1]] *= gains
    return np.stack([sites[[letter == colour for letter in pattern]].mean(0) for colour in "RGB"])
