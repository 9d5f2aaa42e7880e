"""The noise model of a sensor."""

from typing import NamedTuple


class Noise(NamedTuple):
    """Variance = shot * x + read, for a signal x with black at 0 and white at 1."""

    shot: float
    read: float


CAMERA_NOISE = {"low": Noise(2e-4, 3e-8), "mid": Noise(3e-3, 1e-5), "high": Noise(1.2e-2, 2.2e-4)}
"""The levels of the camera protocol."""
