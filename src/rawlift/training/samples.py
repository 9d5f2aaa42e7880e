"""Training pairs: crops degraded as the Gaussian benchmark does it, or as real cameras do."""

import math
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from rawlift.sensor.degradation import Camera, add_noise, downscale, mosaic, unprocess
from rawlift.training.recipe import Degradation


class Pairs(NamedTuple):
    noisy: Tensor
    clean: Tensor
    shot: Tensor
    read: Tensor
    view: Tensor
    """(batch, 3, 3), which turns an error into the one that shows after white balance and the colour matrix."""


class Dice:
    """One random value per sample, shaped (batch, 1, 1, 1)."""

    def __init__(self, count: int, generator: torch.Generator) -> None:
        self.shape, self.generator = (count, 1, 1, 1), generator

    def uniform(self, low: float = 0, high: float = 1) -> Tensor:
        return torch.empty(self.shape, device=self.generator.device).uniform_(low, high, generator=self.generator)

    def log_uniform(self, low: float, high: float) -> Tensor:
        return self.uniform(math.log(low), math.log(high)).exp()

    def chance(self, share: float) -> Tensor:
        return self.uniform() < share


def gaussian_pairs(clean: Tensor, scale: int, settings: Degradation, dice: Dice) -> Pairs:
    low, likeliest, high = settings.sigma
    side = torch.where(dice.chance((likeliest - low) / ((high - low) or 1)), low, high)
    sigma = side + (likeliest - side) * dice.uniform().sqrt()  # Triangular.
    read = (sigma * ~dice.chance(settings.noiseless) / 255) ** 2
    noisy = add_noise(mosaic(downscale(clean, scale)), 0.0, read, dice.generator)
    return Pairs(noisy, clean, torch.zeros_like(read), read, torch.eye(3, device=read.device).expand(len(read), 3, 3))


def _soften(image: Tensor, sigma: Tensor, reach: int) -> Tensor:
    taps = (
        (-0.5 * (torch.arange(-reach, reach + 1, device=image.device) / sigma) ** 2).softmax(-1).repeat_interleave(3, 0)
    )
    planes = F.pad(image, (reach,) * 4, mode="reflect").flatten(0, 1)[None]
    return F.conv2d(F.conv2d(planes, taps, groups=len(taps)), taps.mT, groups=len(taps)).view_as(image)


def _expose(light: Tensor, shot: Tensor, read: Tensor, flaws: float, dice: Dice) -> tuple[Tensor, Tensor]:
    """What the sensor records, and its read noise with the flaws counted in."""
    noisy = add_noise(light, shot, read, dice.generator)
    counted = (dice.chance(0.5) & (shot > 1e-3)).flatten()  # Only at low counts does Poisson differ from Gauss.
    photons = torch.poisson(light[counted] / shot[counted], dice.generator)
    noisy[counted] = add_noise(photons * shot[counted], 0.0, read[counted], dice.generator)
    rows = read * dice.uniform(0, 0.3) ** 2 * dice.chance(flaws)
    noisy += add_noise(torch.zeros_like(light[..., :1]), 0.0, rows, dice.generator)
    step, rounded = read.sqrt() * dice.uniform(0.3, 2), dice.chance(flaws)
    return torch.where(rounded, (noisy / step).round() * step, noisy), read + rows + rounded * step**2 / 12


def camera_pairs(photos: Tensor, scale: int, settings: Degradation, dice: Dice) -> Pairs:
    soft = dice.chance(settings.blur).flatten()
    if soft.any():  # The target is as soft as the mosaic, so that the network learns no sharpening and does not ring.
        photos[soft] = _soften(photos[soft], dice.uniform(0.3, 0.9)[soft] * scale, 2 * scale)
    usual = dice.chance(0.6)
    red, blue = (torch.where(usual, dice.uniform(1.5, 2.4), dice.log_uniform(0.9, 3.6)) for _ in range(2))
    exposure = torch.where(dice.chance(0.6), dice.uniform(0.6, 1), dice.log_uniform(0.08, 1))
    blend = torch.cat([dice.uniform(1e-3) for _ in range(4)], 1).flatten(1)
    camera = Camera.mixed(blend, torch.cat([red, torch.ones_like(red), blue], 1), exposure)
    clean = unprocess(photos, camera)
    light = mosaic(clean if scale == 1 else unprocess(downscale(photos, scale), camera))

    shot, (least, most) = dice.log_uniform(*settings.shot), settings.read_electrons
    quiet = dice.log_uniform(least, min(2.3 * least, most))  # Where today's sensors are at high gain.
    electrons = torch.where(dice.chance(0.6), quiet, dice.log_uniform(least, most))
    read = (shot * electrons).clamp(max=0.05) ** 2
    clipped = dice.chance(settings.flaws)
    boost = torch.where(clipped, dice.log_uniform(1, 4), 1)
    noisy, read = _expose(light * boost, shot, read, settings.flaws, dice)
    noisy = torch.where(clipped, noisy.clamp(max=1), noisy)
    noisy = torch.where(clipped & dice.chance(0.15), noisy.clamp(min=0), noisy)  # Some cameras cut off at black.

    error = torch.where(dice.chance(settings.flaws), dice.log_uniform(1 / 1.2, 1.2), 1) ** 2
    view = camera.matrix.inverse() * camera.gains.view(-1, 1, 3).sqrt()
    view *= math.sqrt(3) / torch.linalg.matrix_norm(view, keepdim=True)
    return Pairs(noisy, clean.mul_(boost).clamp_(max=1), shot * error, read * error, view)
