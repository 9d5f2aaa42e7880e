"""PSNR and SSIM, of (batch, channel, row, column) tensors from 0 to 255."""

import torch
from torch import Tensor


def psnr(a: Tensor, b: Tensor) -> float:
    """From one mean squared error over all values. Equal pictures get 100 dB, so that a mean stays finite."""
    return float(-10 * ((a - b).square().mean(dtype=torch.float64) / 255**2).clamp(min=1e-10).log10())


def _blur(x: Tensor) -> Tensor:
    taps = (-0.5 * (torch.arange(-5, 6, dtype=torch.float64) / 1.5) ** 2).softmax(0).tolist()
    for axis in (0, 1):
        length = x.shape[axis] - 10
        x, source = x.narrow(axis, 0, length) * taps[0], x
        for start in range(1, 11):
            x.add_(source.narrow(axis, start, length), alpha=taps[start])
    return x


def ssim(a: Tensor, b: Tensor) -> float:
    """Wang et al., 2004: the mean over the channels, and over the places where an 11 x 11 Gaussian window fits."""
    total, count = 0.0, 0
    for planes in torch.stack([a, b], 2).flatten(0, 1):
        for top in range(0, planes.shape[1] - 10, 64):  # A strip stays in cache.
            x, y = planes[:, top : top + 74].double()
            mean_x, mean_y = _blur(x), _blur(y)
            product, squares = mean_x * mean_y, mean_x**2 + mean_y**2
            light = (2 * product + 2.55**2) / (squares + 2.55**2)
            structure = (2 * (_blur(x * y) - product) + 7.65**2) / (_blur(x * x + y * y) - squares + 7.65**2)
            total, count = total + float((light * structure).sum()), count + light.numel()
    return total / count


def luma(rgb: Tensor) -> Tensor:
    """The Y of ITU-R BT.601, from 16 to 235, unrounded."""
    return 16 + (rgb * rgb.new_tensor([65.481, 128.553, 24.966]).view(3, 1, 1)).sum(1, keepdim=True) / 255
