"""The fixed linear demosaic that a network with a skip corrects."""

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


def skip_weights(scale: int) -> Tensor:
    """Malvar and then bicubic enlargement, as one convolution of the packed mosaic ahead of a pixel shuffle."""
    reach = 1 if scale == 1 else 2
    impulses = F.pad(torch.eye(4, device="cpu").view(4, 4, 1, 1), (4,) * 4)
    responses = F.interpolate(malvar(F.pixel_shuffle(impulses, 2)), scale_factor=scale, mode="bicubic")
    near = slice(4 - reach, 5 + reach)
    return F.pixel_unshuffle(responses, 2 * scale)[:, :, near, near].flip(2, 3).transpose(0, 1).contiguous()
