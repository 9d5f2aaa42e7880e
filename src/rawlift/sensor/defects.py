"""Hot and dead pixels."""

import numpy as np
from numpy.typing import NDArray

from rawlift.sensor.noise import Noise

_SIGMAS = 4.0  # How far a defect stands out from all eight neighbours of its colour.
_RING = np.array([(-1, -1), (-1, 0), (-1, 1), (0, -1), (0, 1), (1, -1), (1, 0), (1, 1)])
_STRIP = 2**17  # Pixels at a time, so that the search stays in cache.


def repair_defects(mosaic: NDArray[np.float32], noise: Noise) -> int:
    """Replace hot and dead pixels, in place, by their neighbours' median. Returns how many there were.

    A defect is alone. Light from a star or a glint has passed a lens, so it also lifts the pixels that touch it.
    """
    height, width = mosaic.shape
    if min(height, width) < 4:
        return 0
    noise = Noise(noise.shot, max(noise.read, 1e-9))
    rows, repaired = max(16, _STRIP // width), 0
    for top in range(0, height, rows):
        # The border repeats pixels from four further in. A mirror would make a pixel its own neighbour.
        lines = np.arange(top - 3, min(top + rows, height) + 3)
        strip = mosaic[lines + 4 * (lines < 0) - 4 * (lines >= height)]
        strip = np.hstack([strip[:, 1:4], strip, strip[:, -4:-1]])
        y, x = _suspects(strip, noise)
        if y.size:
            faulty, median = _judge(strip, y + 3, x + 3, noise)
            mosaic[top + y[faulty], x[faulty]] = median[faulty]
            repaired += int(faulty.sum())
    return repaired


def _suspects(strip: NDArray[np.float32], noise: Noise) -> tuple[NDArray[np.intp], ...]:
    """Pixels far outside the range of the four nearest of their site, in a strip with a border of 3."""
    centre = strip[3:-3, 3:-3]
    up, down, left, right = strip[1:-5, 3:-3], strip[5:-1, 3:-3], strip[3:-3, 1:-5], strip[3:-3, 5:-1]
    high, low = np.maximum(up, down), np.minimum(up, down)
    for side in (left, right):
        np.maximum(high, side, out=high)
        np.minimum(low, side, out=low)
    expected = np.minimum(np.maximum(centre, low, out=low), high, out=low)
    excess = np.square(np.subtract(centre, expected, out=high), out=high)
    expected.clip(0, 1, out=expected)
    expected *= _SIGMAS**2 * noise.shot
    expected += _SIGMAS**2 * noise.read
    return np.divmod(np.flatnonzero(excess > expected), centre.shape[1])


def _judge(
    strip: NDArray[np.float32], y: NDArray[np.intp], x: NDArray[np.intp], noise: Noise
) -> tuple[NDArray[np.bool_], NDArray[np.float32]]:
    """Which suspects are defects, and the value that each would get."""

    def ring(y: NDArray[np.intp], x: NDArray[np.intp], step: int) -> NDArray[np.float32]:
        return strip[y[..., None] + step * _RING[:, 0], x[..., None] + step * _RING[:, 1]]

    def sigma(level: NDArray[np.float32]) -> NDArray[np.float32]:
        return np.sqrt(noise.shot * level.clip(0, 1) + noise.read)

    value, kin = strip[y, x], np.sort(ring(y, x, 2))
    median = kin[:, 3:5].mean(1)
    jump = np.abs(value - median)
    excess = np.maximum(value - kin[:, -1], kin[:, 0] - value)
    # Detail is rough, so a bright pixel must also beat the spread of its neighbours. A dark one must be near black.
    hot = excess > 2 * (kin[:, -2] - kin[:, 1])
    dead = value < 0.1 * kin[:, 0] + 2 * np.sqrt(noise.read)
    faulty = (excess > _SIGMAS * sigma(median)) & np.where(value > median, hot, dead)

    y, x = y[faulty, None] + _RING[:, 0], x[faulty, None] + _RING[:, 1]
    usual = np.median(ring(y, x, 2), axis=-1)
    lift = (strip[y, x] - usual) * np.sign(value - median)[faulty, None]
    jump = jump[faulty]
    # A star lifts the whole ring a little, or one pixel of it a lot.
    halo = lift.mean(1) > np.maximum(0.06 * jump, 0.5 * sigma(usual).mean(1))
    partner = (lift > np.maximum(0.2 * jump[:, None], 3 * sigma(usual))).any(1)
    faulty[faulty] = ~(halo | partner) | (value[faulty] > 2)  # No light reads that far above white.
    return faulty, median
