"""The noise model of a sensor."""

from typing import NamedTuple


class Noise(NamedTuple):
    """Variance = shot * x + read, for a signal x with black at 0 and white at 1."""

    shot: float
    read: float
