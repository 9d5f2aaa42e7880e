"""Bilinear sampling in Triton."""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

_PIXELS = 16


@triton.jit
def _corners(
    rows: tl.tensor, columns: tl.tensor, total: int, height: int, width: int, channels: tl.constexpr, size: tl.constexpr
) -> tuple[tl.tensor, ...]:
    """The pixels, which of them exist, each one's top left corner, the steps to the others, and their shares."""
    pixel = tl.program_id(0) * size + tl.arange(0, size)[:, None]
    live = pixel < total
    y, x = tl.load(rows + pixel, live, 0.0), tl.load(columns + pixel, live, 0.0)
    top, left = (
        tl.minimum(tl.maximum(y.to(tl.int32), 0), height - 1),
        tl.minimum(tl.maximum(x.to(tl.int32), 0), width - 1),
    )
    corner = ((tl.minimum(pixel, total - 1) // (height * width) * height + top) * width + left).to(tl.int64) * channels
    down, right = (top < height - 1).to(tl.int32) * width * channels, (left < width - 1).to(tl.int32) * channels
    return pixel.to(tl.int64), live, corner + tl.arange(0, channels)[None, :], down, right, y - top, x - left


@triton.jit
def _line(places: tl.tensor, right: tl.tensor, share: tl.tensor) -> tuple[tl.tensor, tl.tensor]:
    """The value between two neighbours, and its slope."""
    first = tl.load(places).to(tl.float32)
    slope = tl.load(places + right).to(tl.float32) - first
    return first + share * slope, slope


@triton.jit
def _forward(
    out: tl.tensor,
    image: tl.tensor,
    rows: tl.tensor,
    columns: tl.tensor,
    total: int,
    height: int,
    width: int,
    channels: tl.constexpr,
    size: tl.constexpr,
) -> None:
    pixel, live, corner, down, right, y, x = _corners(rows, columns, total, height, width, channels, size)
    upper, _ = _line(image + corner, right, x)
    lower, _ = _line(image + corner + down, right, x)
    tl.store(out + pixel * channels + tl.arange(0, channels)[None, :], upper + y * (lower - upper), live)


@triton.jit
def _backward(
    grad: tl.tensor,
    to_image: tl.tensor,
    to_rows: tl.tensor,
    to_columns: tl.tensor,
    image: tl.tensor,
    rows: tl.tensor,
    columns: tl.tensor,
    total: int,
    height: int,
    width: int,
    channels: tl.constexpr,
    size: tl.constexpr,
) -> None:
    pixel, live, corner, down, right, y, x = _corners(rows, columns, total, height, width, channels, size)
    given = tl.load(grad + pixel * channels + tl.arange(0, channels)[None, :], live, 0.0).to(tl.float32)
    upper, upper_slope = _line(image + corner, right, x)
    lower, lower_slope = _line(image + corner + down, right, x)
    tl.store(to_rows + pixel, tl.sum(given * (lower - upper), 1, keep_dims=True), live)
    slope = upper_slope + y * (lower_slope - upper_slope)
    tl.store(to_columns + pixel, tl.sum(given * slope, 1, keep_dims=True), live)
    tl.atomic_add(to_image + corner, given * ((1 - y) * (1 - x)), live, sem="relaxed")
    tl.atomic_add(to_image + corner + right, given * ((1 - y) * x), live, sem="relaxed")
    tl.atomic_add(to_image + corner + down, given * (y * (1 - x)), live, sem="relaxed")
    tl.atomic_add(to_image + corner + down + right, given * (y * x), live, sem="relaxed")


@torch.library.custom_op("rawlift::cuda_sample", mutates_args=())
def sample(image: Tensor, rows: Tensor, columns: Tensor) -> Tensor:
    """A contiguous (batch, row, column, channel) tensor, read at places that lie inside it."""
    out, total = torch.empty_like(image), rows.numel()
    _forward[triton.cdiv(total, _PIXELS),](out, image, rows, columns, total, *image.shape[1:], _PIXELS)
    return out


@torch.library.custom_op("rawlift::cuda_sample_backward", mutates_args=())
def _gradients(grad: Tensor, image: Tensor, rows: Tensor, columns: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    found, total = _zeros(grad, image, rows, columns), rows.numel()
    _backward[triton.cdiv(total, _PIXELS),](grad, *found, image, rows, columns, total, *image.shape[1:], _PIXELS)
    return found


@_gradients.register_fake
def _zeros(grad: Tensor, image: Tensor, rows: Tensor, columns: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    return torch.zeros_like(image, dtype=torch.float32), torch.empty_like(rows), torch.empty_like(columns)


def _keep(ctx: Any, inputs: tuple[Tensor, ...], output: Tensor) -> None:
    ctx.save_for_backward(*inputs)


sample.register_fake(lambda image, *_: torch.empty_like(image))
sample.register_autograd(lambda ctx, grad: _gradients(grad.contiguous(), *ctx.saved_tensors), setup_context=_keep)
