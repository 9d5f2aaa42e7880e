"""Depthwise convolution in Triton."""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

_PIXELS, _ROUNDS = 64, 32


@triton.jit
def _forward(
    out: tl.tensor,
    image: tl.tensor,
    taps: tl.tensor,
    total: int,
    height: int,
    width: int,
    channels: tl.constexpr,
    side: tl.constexpr,
    size: tl.constexpr,
) -> None:
    pixel, channel = tl.program_id(0) * size + tl.arange(0, size)[:, None], tl.arange(0, channels)[None, :]
    y, x, place = pixel // width % height, pixel % width, pixel.to(tl.int64) * channels + channel
    summed = tl.zeros((size, channels), tl.float32)
    for i in range(side):
        down = i - side // 2
        row, live = image + place + down * width * channels, (pixel < total) & (y + down >= 0) & (y + down < height)
        for j in tl.static_range(side):
            right = j - side // 2
            near = tl.load(row + right * channels, live & (x + right >= 0) & (x + right < width), 0.0)
            summed += near.to(tl.float32) * tl.load(taps + (i * side + j) * channels + channel)
    tl.store(out + place, summed, pixel < total)


@triton.jit
def _to_taps(
    out: tl.tensor,
    image: tl.tensor,
    grad: tl.tensor,
    total: int,
    height: int,
    width: int,
    channels: tl.constexpr,
    side: tl.constexpr,
    span: tl.constexpr,
    rounds: tl.constexpr,
) -> None:
    """One row of the taps, padded to `span`, from 16 * `rounds` pixels."""
    tap, channel = tl.arange(0, span)[:, None, None], tl.arange(0, channels)[None, None, :]
    down, right = tl.program_id(0) % side - side // 2, tap - side // 2
    summed = tl.zeros((span, 16, channels), tl.float32)
    for i in range(rounds):
        pixel = (tl.program_id(0) // side * rounds + i) * 16 + tl.arange(0, 16)[None, :, None]
        y, x, place = pixel // width % height + down, pixel % width + right, pixel.to(tl.int64) * channels + channel
        live = (pixel < total) & (y >= 0) & (y < height) & (x >= 0) & (x < width) & (tap < side)
        near = tl.load(image + place + (down * width + right) * channels, live, 0.0)
        summed += near.to(tl.float32) * tl.load(grad + place + 0 * tap, pixel < total, 0.0).to(tl.float32)
    tl.store(out + (tl.program_id(0) * span + tap) * channels + channel, tl.sum(summed, 1, keep_dims=True))


@torch.library.custom_op("rawlift::cuda_depthwise", mutates_args=())
def depthwise(image: Tensor, taps: Tensor) -> Tensor:
    """Of contiguous (batch, row, column, channel) and (row, column, channel) tensors."""
    out, total = torch.empty_like(image), image.shape[:3].numel()
    _forward[triton.cdiv(total, _PIXELS),](out, image, taps, total, *image.shape[1:], len(taps), _PIXELS)
    return out


@torch.library.custom_op("rawlift::cuda_depthwise_taps", mutates_args=())
def _taps_gradient(image: Tensor, grad: Tensor, side: int) -> Tensor:
    total, span = image.shape[:3].numel(), triton.next_power_of_2(side)
    parts = image.new_empty(triton.cdiv(total, 16 * _ROUNDS), side, span, image.shape[3], dtype=torch.float32)
    _to_taps[len(parts) * side,](parts, image, grad, total, *image.shape[1:], side, span, _ROUNDS)
    return parts[:, :, :side].sum(0)


def _keep(ctx: Any, inputs: tuple[Tensor, ...], output: Tensor) -> None:
    ctx.save_for_backward(*inputs)


def _gradients(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor]:
    (image, taps), grad = ctx.saved_tensors, grad.contiguous()
    return depthwise(grad, taps.flip(0, 1)), _taps_gradient(image, grad, len(taps))


depthwise.register_fake(lambda image, taps: torch.empty_like(image))
_taps_gradient.register_fake(lambda image, grad, side: image.new_empty(side, side, image.shape[3], dtype=torch.float32))
depthwise.register_autograd(_gradients, setup_context=_keep)
