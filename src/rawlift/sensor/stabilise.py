"""A generalised Anscombe transform, scaled so that black stays 0 and white stays 1.

It gives shot and read noise one standard deviation at every level, and is the identity when there is no shot
noise. Below black it continues as a straight line, so nothing is clipped.
"""

from typing import NamedTuple

from torch import Tensor


class Stabiliser(NamedTuple):
    sigma: Tensor
    """The standard deviation of the noise after the transform."""
    bend: Tensor
    """From 0 for the identity towards 1 for a square root."""

    @classmethod
    def for_noise(cls, shot: Tensor, read: Tensor) -> "Stabiliser":
        """
        >>> import torch
        >>> Stabiliser.for_noise(torch.tensor(0.0), torch.tensor(0.01))
        Stabiliser(sigma=tensor(0.1000), bend=tensor(0.))
        """
        floor = (read + 0.375 * shot**2).clamp(min=1e-16)
        dark, bright = floor.sqrt(), (floor + shot).sqrt()
        return cls((bright + dark) / 2, (bright - dark) / (bright + dark))

    def apply(self, x: Tensor) -> Tensor:
        slope = 1 - self.bend
        return 2 * x / (slope + (slope**2 + 4 * self.bend * x.clamp(min=0)).sqrt())

    def apply_to_noisy(self, x: Tensor) -> Tensor:
        """`apply`, lifted so that its mean over the noise is that of the clean value, to 0.03 sigma.

        A square root lowers a noisy mean by a quarter of a photon, which would darken and tint the shadows.
        """
        share = (x * (1.2 / (self.sigma * (1 - self.bend))) + 0.15).clamp(0, 1)
        return self.apply(share.mul_(self.sigma**2 * self.bend).add_(x))

    def invert(self, z: Tensor) -> Tensor:
        return z.clamp(min=0).mul_(self.bend).add_(1 - self.bend).mul_(z)
