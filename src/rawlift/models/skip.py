"""The fixed linear filters that a network with a skip corrects."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional as F

# Malvar, He and Cutler, "High-quality linear interpolation for demosaicing of Bayer-patterned color images", 2004.
# The top left quarter of each symmetric 5 x 5 filter, in eighths.
_QUARTERS = {
    "own": [[0, 0, 0], [0, 0, 0], [0, 0, 8]],
    "green": [[0, 0, -1], [0, 0, 2], [-1, 2, 4]],
    "beside": [[0, 0, 0.5], [0, -1, 0], [-1, 4, 5]],
    "above": [[0, 0, -1], [0, -1, 4], [0.5, 0, 5]],
    "diagonal": [[0, 0, -1.5], [0, 2, 0], [-1.5, 0, 6]],
}
# For red, green and blue, the filter at each site of RGGB.
_SITES = "own beside above diagonal  green own own green  diagonal above beside own"


def malvar(mosaic: Tensor) -> Tensor:
    """Demosaic (batch, 1, rows, columns) of RGGB, with zeros beyond the edges."""
    mirror = [0, 1, 2, 1, 0]
    filters = mosaic.new_tensor([_QUARTERS[name] for name in _SITES.split()])[:, mirror][:, :, mirror] / 8
    each = F.pixel_unshuffle(F.conv2d(mosaic, filters[:, None], padding=2), 2)
    return F.pixel_shuffle(each[:, [4 * i + i % 4 for i in range(12)]], 2)


def _as_convolution(operation: Callable[[Tensor], Tensor], channels: int, reach: int) -> Tensor:
    """The weights of a linear enlargement, for a convolution ahead of a pixel shuffle."""
    responses = operation(F.pad(torch.eye(channels, device="cpu")[:, :, None, None], (4,) * 4))
    near = slice(4 - reach, 5 + reach)
    return (
        F.pixel_unshuffle(responses, responses.shape[2] // 9)[:, :, near, near].flip(2, 3).transpose(0, 1).contiguous()
    )


def bicubic(x: Tensor, scale: int) -> Tensor:
    return F.interpolate(x, scale_factor=scale, mode="bicubic")


def malvar_weights(scale: int) -> Tensor:
    """Malvar and then bicubic enlargement, of the packed mosaic."""
    return _as_convolution(lambda x: bicubic(malvar(F.pixel_shuffle(x, 2)), scale), 4, 1 if scale == 1 else 2)


def bicubic_weights(scale: int) -> Tensor:
    return _as_convolution(lambda x: bicubic(x, scale), 3, 2)
