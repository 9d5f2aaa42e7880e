"""Each hot operation, defined once in plain PyTorch on (batch, channel, row, column) tensors.

These definitions run on GPUs, and the CPU kernels are tested against them.
"""

import torch
from torch import Tensor
from torch.nn import functional as F


def _repeat_edges(x: Tensor, reach: int) -> Tensor:
    return F.pad(x, (reach,) * 4, mode="replicate")


def conv(
    x: Tensor,
    weight: Tensor,
    bias: Tensor,
    base: Tensor | None = None,
    gelu: bool = False,
    exact: bool = False,
    repeat: bool = False,
) -> Tensor:
    """base + conv(x), on GELU(x) if asked. Edges are zero unless they `repeat`; `exact` forbids half precision."""
    reach = weight.shape[-1] // 2
    x = F.gelu(x) if gelu else x
    x, padding = (_repeat_edges(x, reach), 0) if repeat else (x, reach)
    if exact:
        with torch.autocast(x.device.type, enabled=False):
            out = F.conv2d(x.to(weight.dtype), weight, bias, padding=padding)
    else:
        out = F.conv2d(x, weight, bias, padding=padding)
    return out if base is None else base + out


def depthwise(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    return F.conv2d(x, weight, bias, padding=weight.shape[-1] // 2, groups=x.shape[1])


def layer_norm(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """Over channels."""
    return F.layer_norm(x.permute(0, 2, 3, 1), weight.shape, weight, bias).permute(0, 3, 1, 2)


def sample(x: Tensor, offsets: Tensor, reach: int) -> Tensor:
    """Eq. 3 and 4: x read bilinearly at each pixel moved by reach * tanh(offsets), given as (x, y), kept inside."""
    height, width = x.shape[2:]
    moves = reach * offsets.to(torch.promote_types(offsets.dtype, torch.float32)).tanh()
    columns = (2 * (torch.arange(width, device=x.device) + moves[:, 0]) + 1) / width - 1
    rows = (2 * (torch.arange(height, device=x.device)[:, None] + moves[:, 1]) + 1) / height - 1
    return F.grid_sample(
        x.to(moves.dtype), torch.stack([columns, rows], -1), padding_mode="border", align_corners=False
    )


def _attend_along_rows(q: Tensor, k: Tensor, v: Tensor, bias: Tensor, shift: int) -> Tensor:
    """On (batch, row, column, channel) tensors."""
    (batch, height, width, channels), (heads, window, _) = q.shape, bias.shape
    q, k, v = (
        (t.roll(-shift, 2) if shift else t)
        .reshape(-1, width // window, window, heads, channels // heads)
        .transpose(2, 3)
        for t in (q, k, v)
    )
    if shift:
        wrapped = (torch.arange(width, device=q.device) >= width - shift).view(-1, 1, window)
        bias = bias + torch.where(wrapped[..., None] == wrapped[..., None, :], 0.0, -torch.inf)
    weights = (q @ k.transpose(-1, -2) * (channels // heads) ** -0.5 + bias).softmax(-1)
    out = (weights @ v).transpose(2, 3).reshape(batch, height, width, channels)
    return out.roll(shift, 2) if shift else out


def attention(queries: Tensor, pairs: Tensor, bias: Tensor, shift: int) -> Tensor:
    """Eq. 5 to 7: attention along the columns plus attention along the rows of each window.

    `pairs` holds the keys, then the values. `bias` is (2, heads, window, window), for columns and then rows.
    """
    q, k, v = (t.permute(0, 2, 3, 1) for t in (queries, *pairs.chunk(2, 1)))
    down = _attend_along_rows(q.transpose(1, 2), k.transpose(1, 2), v.transpose(1, 2), bias[0], shift)
    return (_attend_along_rows(q, k, v, bias[1], shift) + down.transpose(1, 2)).permute(0, 3, 1, 2)


def enlarge(x: Tensor, factor: int) -> Tensor:
    return F.interpolate(x, scale_factor=factor, mode="bilinear")


def reassemble(x: Tensor, logits: Tensor, base: Tensor, factor: int) -> Tensor:
    """Eq. 10 and 11, added to `base`: each fine pixel is a softmax-weighted sum of 3 x 3 coarse ones."""
    batch, channels, height, width = x.shape
    weights = logits.softmax(1).reshape(batch, 9, 1, height, factor, width, factor)
    x, out = _repeat_edges(x, 1), base.reshape(batch, channels, height, factor, width, factor)
    for i in range(9):
        out = out + weights[:, i] * x[:, :, i // 3 : i // 3 + height, None, i % 3 : i % 3 + width, None]
    return out.reshape(base.shape)


def shuffle(x: Tensor, factor: int) -> Tensor:
    return F.pixel_shuffle(x, factor)


def add(x: Tensor, other: Tensor) -> Tensor:
    return x + other


def relu(x: Tensor) -> Tensor:
    return x.relu()
