"""The operations in forms that keep the channels last and that the compiler fuses well.

Each falls back on its plain definition for shapes that its kernel does not take.
"""

import torch
from torch import Tensor
from torch.nn import functional as F

from rawlift.ops import plain
from rawlift.ops.cuda.attention import TOKENS
from rawlift.ops.cuda.attention import attention as _attention
from rawlift.ops.cuda.sample import sample as _sample

_WIDTHS = 16, 32, 64, 128


def _pixels(x: Tensor) -> Tensor:
    """Channels last, in the precision of the products."""
    dtype = torch.get_autocast_dtype(x.device.type) if torch.is_autocast_enabled(x.device.type) else x.dtype
    return x.permute(0, 2, 3, 1).to(dtype).contiguous()


def _planes(x: Tensor) -> Tensor:
    return x.permute(0, 3, 1, 2)


def conv(
    x: Tensor,
    weight: Tensor,
    bias: Tensor,
    base: Tensor | None = None,
    gelu: bool = False,
    exact: bool = False,
    repeat: bool = False,
) -> Tensor:
    if exact or weight.shape[-1] > 1:
        return plain.conv(x, weight, bias, base, gelu, exact, repeat)
    out = _planes(F.linear(_pixels(F.gelu(x) if gelu else x), weight.flatten(1), bias))
    return out if base is None else base + out


def sample(x: Tensor, offsets: Tensor, reach: int) -> Tensor:
    (channels, height, width), moves = x.shape[1:], reach * offsets.float().tanh()
    if channels not in _WIDTHS:
        return plain.sample(x, offsets, reach)
    columns = (torch.arange(width, device=x.device) + moves[:, 0]).clamp(0, width - 1)
    rows = (torch.arange(height, device=x.device)[:, None] + moves[:, 1]).clamp(0, height - 1)
    return _planes(_sample(_pixels(x), rows.contiguous(), columns.contiguous()))


def attention(queries: Tensor, pairs: Tensor, bias: Tensor, shift: int) -> Tensor:
    channels, (heads, window) = queries.shape[1], bias.shape[1:3]
    if channels not in _WIDTHS or channels // heads not in _WIDTHS or TOKENS % window:
        return plain.attention(queries, pairs, bias, shift)
    return _planes(_attention(_pixels(queries), _pixels(pairs), bias.contiguous(), shift))


def _bordered(x: Tensor, axis: int) -> Tensor:
    return torch.cat([x.narrow(axis, 0, 1), x, x.narrow(axis, x.shape[axis] - 1, 1)], axis)


def enlarge(x: Tensor, factor: int) -> Tensor:
    """Phase by phase, so that the gradient is a sum and not a scatter."""
    phases, y = (torch.arange(factor, device=x.device) + 0.5) / factor - 0.5, x.permute(0, 2, 3, 1)
    for axis in 1, 2:
        shares = (-phases).clamp(min=0), 1 - phases.abs(), phases.clamp(min=0)
        length, wide, shape = y.shape[axis], _bordered(y, axis).unsqueeze(axis + 1), (-1, *[1] * (3 - axis))
        before, own, after = (wide.narrow(axis, i, length) * share.view(shape) for i, share in enumerate(shares))
        y = (before + own + after).flatten(axis, axis + 1).to(x.dtype)
    return _planes(y)


def reassemble(x: Tensor, logits: Tensor, base: Tensor, factor: int) -> Tensor:
    batch, channels, height, width = x.shape
    wide = _bordered(_bordered(x.permute(0, 2, 3, 1), 1), 2)[:, :, None, :, None]
    out, weights = (
        t.reshape(batch, height, factor, width, factor, -1)
        for t in (base.permute(0, 2, 3, 1), logits.permute(0, 2, 3, 1).softmax(3))
    )
    for i in range(9):
        out = out + weights[..., i : i + 1] * wide.narrow(1, i // 3, height).narrow(3, i % 3, width)
    return _planes(out.reshape(batch, height * factor, width * factor, channels).to(base.dtype))
