"""Each hot operation, defined once in plain PyTorch on (batch, channel, row, column) tensors.

These definitions run on GPUs and are exported, and the CPU kernels are tested against them. No tensor has more
than four axes, because many NPUs take no more.
"""

import torch
from torch import Tensor
from torch.nn import functional as F

from rawlift.ops.windows import Windows, merge, partition

_BLOCKED = -1e4  # A logit that weighs nothing, and that half precision still holds.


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
    reach = int(weight.shape[-1]) // 2
    x = F.gelu(x) if gelu else x
    x, padding = (_repeat_edges(x, reach), 0) if repeat else (x, reach)
    if exact and not x.is_meta and torch.is_autocast_enabled(x.device.type):
        with torch.autocast(x.device.type, enabled=False):
            out = F.conv2d(x.to(weight.dtype), weight, bias, padding=padding)
    else:
        out = F.conv2d(x, weight, bias, padding=padding)
    return out if base is None else base + out


def depthwise(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    return F.conv2d(x, weight, bias, padding=int(weight.shape[-1]) // 2, groups=len(weight))


def layer_norm(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """Over channels."""
    return F.layer_norm(x.permute(0, 2, 3, 1), [len(weight)], weight, bias).permute(0, 3, 1, 2)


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
    (batch, height, width, _), (heads, window, channels) = q.shape, map(int, (*bias.shape[:2], q.shape[3]))
    q, k, v = (
        (t.roll(-shift, 2) if shift else t).reshape(-1, window, heads, channels // heads).transpose(1, 2)
        for t in (q, k, v)
    )
    logits = q @ k.transpose(2, 3) * (channels // heads) ** -0.5 + bias
    if shift:
        wrapped = (torch.arange(width, device=q.device) >= width - shift).view(-1, 1, window)
        mask = torch.where(wrapped.transpose(1, 2) == wrapped, 0.0, _BLOCKED).to(logits.dtype)
        logits = (logits.reshape(-1, width // window, heads, window**2) + mask.view(-1, 1, window**2)).view_as(logits)
    out = (logits.softmax(-1) @ v).transpose(1, 2).reshape(batch, height, width, channels)
    return out.roll(shift, 2) if shift else out


def attention(queries: Tensor, pairs: Tensor, bias: Tensor, shift: int) -> Tensor:
    """Eq. 5 to 7: attention along the columns plus attention along the rows of each window.

    `pairs` holds the keys, then the values. `bias` is (2, heads, window, window), for columns and then rows.
    """
    q, k, v = (t.permute(0, 2, 3, 1) for t in (queries, *pairs.split(int(queries.shape[1]), 1)))
    down = _attend_along_rows(q.transpose(1, 2), k.transpose(1, 2), v.transpose(1, 2), bias[0], shift)
    return (_attend_along_rows(q, k, v, bias[1], shift) + down.transpose(1, 2)).permute(0, 3, 1, 2)


def window_attention(queries: Tensor, pairs: Tensor, bias: Tensor, windows: Windows) -> Tensor:
    """Attention among all the tokens of each window, but never across the shift's wrap-around.

    `bias` is (kinds, heads, queries, keys), and consecutive windows take the kinds in turn.
    """
    (batch, _, height, width), channels = queries.shape, int(queries.shape[1])
    kinds, heads, tokens, keys = map(int, bias.shape)
    depth = channels // heads
    q, k, v = (
        partition(t, windows, keys=i > 0).reshape(-1, keys if i else tokens, heads, depth).transpose(1, 2)
        for i, t in enumerate((queries, *pairs.split(channels, 1)))
    )
    if windows.lead:  # Four more channels add the mask within the product, so no dense mask is ever built.
        rows, columns = ((torch.arange(n, device=q.device) < windows.lead).to(q.dtype) for n in (height, width))
        wrapped = torch.stack([rows[:, None].expand(height, width), columns.expand(height, width)])[None]
        sides = partition(torch.cat([wrapped, 1 - wrapped], 1), windows).repeat(batch, 1, 1, 1)
        sides = sides.flatten(0, 1)[:, None].expand(-1, heads, -1, -1)
        q, k, v = torch.cat([q, sides], 3), torch.cat([k, _BLOCKED * (1 - sides)], 3), F.pad(v, (0, 4))
    if q.is_cuda:  # Its fused attention wants multiples of 8 channels.
        q, k, v = (F.pad(t, (0, -t.shape[3] % 8)) for t in (q, k, v))
    q, k, v = (t.reshape(-1, kinds * heads, *t.shape[2:]) for t in (q, k, v))
    out = F.scaled_dot_product_attention(q, k, v, bias.flatten(0, 1)[None].to(q.dtype), scale=depth**-0.5)
    out = out[..., :depth].reshape(-1, heads, tokens, depth).transpose(1, 2).reshape(batch, -1, tokens, channels)
    return merge(out, windows, height, width)


def pool(x: Tensor) -> Tensor:
    return x.mean((2, 3), keepdim=True)


def gate(x: Tensor, logits: Tensor, base: Tensor, weight: float) -> Tensor:
    """With one logit for each channel of an image."""
    return base + x * (weight * logits.sigmoid())


def quantize(
    x: Tensor, grid: Tensor, top: int, base: Tensor | None = None, gelu: bool = False, steps: Tensor | None = None
) -> Tensor:
    """base + x, or GELU(x), rounded to step * (n - zero) for n from 0 to `top`. `grid` is (step, zero).

    The grid stays outside the rounding, so that it learns as in LSQ (Esser et al., 2020). If x is a convolution
    of a rounded map, with weights that are multiples of `steps`, saying so lets kernels multiply bytes.
    """
    (step, zero), x = grid, x.to(grid.dtype)
    out = (
        torch.fake_quantize_per_tensor_affine((F.gelu(x) if gelu else x) / step + zero, 1.0, 0, 0, top) - zero
    ) * step
    return out if base is None else base + out


def enlarge(x: Tensor, factor: int) -> Tensor:
    return F.interpolate(x, scale_factor=factor, mode="bilinear")


def reassemble(x: Tensor, logits: Tensor, base: Tensor, factor: int) -> Tensor:
    """Eq. 10 and 11, added to `base`: each fine pixel is a softmax-weighted sum of 3 x 3 coarse ones."""
    (height, width), x = base.shape[2:], F.interpolate(_repeat_edges(x, 1), scale_factor=factor)
    for i, weight in enumerate(logits.softmax(1).split(1, 1)):
        base = base + weight * x.narrow(2, i // 3 * factor, height).narrow(3, i % 3 * factor, width)
    return base


def shuffle(x: Tensor, factor: int) -> Tensor:
    return F.pixel_shuffle(x, factor)


def add(x: Tensor, other: Tensor) -> Tensor:
    return x + other


def relu(x: Tensor, slope: float = 0.0) -> Tensor:
    return F.leaky_relu(x, slope) if slope else x.relu()


def gelu(x: Tensor) -> Tensor:
    return F.gelu(x)
