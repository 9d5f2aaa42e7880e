"""Black, white and the pixels that reached white."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from rawlift.sensor.bayer import channels, planes
from rawlift.sensor.geometry import Rect

_BINS = 512
_NEARLY = 0.97
_LOWEST_CLIP = 0.6  # Of the stated range. No sensor is known to clip lower.


def normalise(counts: NDArray[Any], black: tuple[float, ...], white: float) -> NDArray[np.float32]:
    """Counts as floats with black at 0 and white at 1, unclipped. `black` has one level for each site.

    All sites share the range above the highest black, as in chapter 5 of the DNG specification.

    >>> normalise(np.array([[10, 110], [0, 60]]), (10, 10, 10, 10), 110).round(2).tolist()[0]
    [0.0, 1.0]
    """
    mosaic = np.empty(counts.shape, np.float32)
    levels = np.tile(np.array(black, np.float32).reshape(2, 2), counts.shape[1] // 2 + 1)[:, : counts.shape[1]]
    for row in range(2):
        np.subtract(counts[row::2], levels[row], out=mosaic[row::2], casting="unsafe")
    mosaic /= np.float32(white) - levels.max()
    return mosaic


def find_white(counts: NDArray[Any], black: float, white: float) -> float:
    """The level at which the sensor really clips: `white`, unless the brightest pixels pile up below it."""
    floor = black + _LOWEST_CLIP * (white - black)
    if counts.max() <= floor:
        return white
    step = (white - black) / _BINS
    piles, approached = [], False
    for plane in planes(counts):
        sample = plane[:: 1 + plane.size // 2**20]
        bright = sample[sample > floor]
        bins = np.minimum((bright - black) / step, _BINS).astype(np.intp)
        histogram = np.bincount(bins, minlength=_BINS + 1)
        top = np.flatnonzero(histogram >= 16)[-1:]  # A few hot pixels may lie higher.
        if top.size:
            pile, below = histogram[top[0] - 1 : top[0] + 1].sum(), histogram[top[0] - 5 : top[0] - 1].sum()
            if pile > 2 * below + 16 and pile > 4 * histogram[top[0] + 1 :].sum():
                low, middle = np.percentile(bright[(bins >= top[0] - 1) & (bins <= top[0])], [30, 50])
                piles.append(float(middle - 5 * (middle - low)))  # Some sensors add noise after clipping.
                approached |= below > 0
    # A flat patch of a noise-free chart piles up too, but with nothing just below it and at a level for each colour.
    agreeing = sum(level > max(piles) - 2 * step for level in piles)
    if agreeing >= 3 or (agreeing == 2 and approached):
        return min(white, *(level for level in piles if level > 0.9 * max(piles)))
    return white


def blown_from(mosaic: NDArray[np.float32], pattern: str, rect: Rect, clip: float) -> NDArray[np.float32] | None:
    """3 x H x W: the level from which a restored pixel of `rect` counts as blown. None if no sample is clipped.

    Any level does where all the nearest samples of a colour are clipped, each in a 2x2 group of its site, which noise
    alone does not make. Beside other clipped samples, a level just under white does.
    """
    y, x = max(rect.y - 4, 0), max(rect.x - 4, 0)
    window = mosaic[y : rect.y + rect.height + 4, x : rect.x + rect.width + 4]
    if window.max() < clip:
        return None
    clipped = np.pad(window >= clip, 3, mode="reflect")
    group = clipped[2:, 2:] & clipped[2:, :-2] & clipped[:-2, 2:] & clipped[:-2, :-2]
    sound = ~(group[2:, 2:] | group[2:, :-2] | group[:-2, 2:] | group[:-2, :-2])
    own = channels(pattern, sound.shape, y - 1, x - 1) == np.arange(3, dtype=np.uint8)[:, None, None]

    def near(samples: NDArray[np.bool_]) -> NDArray[np.bool_]:
        found = samples & own
        found = found[:, :-2] | found[:, 1:-1] | found[:, 2:]
        return (found[..., :-2] | found[..., 1:-1] | found[..., 2:])[:, *rect.moved(-x, -y).slices]

    levels = np.where(near(clipped[2:-2, 2:-2]), np.float32(_NEARLY * clip), np.float32(np.inf))
    levels[~near(sound)] = -np.inf
    return levels
