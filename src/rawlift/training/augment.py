"""Making more of a small set of photos."""

import math

import torch
from torch import Tensor
from torch.nn import functional as F

from rawlift.training.recipe import Data
from rawlift.training.samples import Dice


def _warped(crops: Tensor, dice: Dice) -> Tensor:
    """Turned by any angle and zoomed, with the edges mirrored."""
    angle, span = dice.uniform(0, 2 * math.pi)[..., 0], dice.log_uniform(0.8, 1.4)[..., 0]
    cos, sin, side = span * angle.cos(), span * angle.sin(), crops.shape[2]
    x = (2 * torch.arange(side, device=crops.device) + 1) / side - 1
    grid = torch.stack([cos * x - sin * x[:, None], sin * x + cos * x[:, None]], -1)
    return F.grid_sample(crops, grid, "bicubic", "reflection", align_corners=False).clamp_(0, 1)


def _recoloured(crops: Tensor, dice: Dice) -> Tensor:
    """With another saturation, brightness and gamma, and half the time with red and blue swapped."""
    crops, grey = torch.where(dice.chance(0.5), crops.flip(1), crops), crops.mean(1, keepdim=True)
    crops = grey.lerp(crops, dice.uniform(0.5, 1.3)).mul_(dice.uniform(0.7, 1.15))
    return crops.clamp_(0, 1).pow_(dice.log_uniform(0.75, 1.33))


def augmented(crops: Tensor, data: Data, generator: torch.Generator) -> Tensor:
    for share, change in (data.warp, _warped), (data.recolour, _recoloured):
        if share and (chosen := Dice(len(crops), generator).chance(share).flatten()).any():
            some = crops[chosen]
            crops[chosen] = change(some, Dice(len(some), generator))
    return crops
