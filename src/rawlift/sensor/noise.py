"""The noise model of a sensor."""

from collections.abc import Iterable
from typing import NamedTuple

from rawlift.errors import UsageError


class Noise(NamedTuple):
    """Variance = shot * x + read, for a signal x with black at 0 and white at 1."""

    shot: float
    read: float


CAMERA_NOISE = {"low": Noise(2e-4, 3e-8), "mid": Noise(3e-3, 1e-5), "high": Noise(1.2e-2, 2.2e-4)}
"""The levels of the camera protocol."""


def check_noise(levels: Iterable[float]) -> Noise:
    try:
        noise = Noise(*map(float, levels))
    except (TypeError, ValueError):
        noise = None
    if noise is None or not all(0 <= level <= 1e3 for level in noise):
        raise UsageError(f"the noise must be two numbers, shot and read, from 0 to 1000, not {levels!r}")
    return noise
