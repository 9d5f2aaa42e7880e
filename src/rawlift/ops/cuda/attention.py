"""Axial attention in Triton. A program takes 16 tokens of a row or column at a time, with all their heads."""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

TOKENS = 16
_ROUNDS, _LAUNCH = 4, {"num_warps": 2, "num_stages": 1}
"""For the backward kernel. Pipelining its loop, as Triton does by default, makes it 2.6 times as slow on an H100."""


@triton.jit
def _tile(
    q: tl.tensor,
    kv: tl.tensor,
    bias: tl.tensor,
    turn: int,
    total: int,
    length: int,
    stride: int,
    shift: int,
    heads: tl.constexpr,
    depth: tl.constexpr,
    window: tl.constexpr,
) -> tuple[tl.tensor, ...]:
    """The places of the queries and keys, which tokens exist, the queries, keys and values, and the weights."""
    token = tl.arange(0, 16)
    number = turn * 16 + token
    line, along = number // length, number % length + shift
    pixel = ((line // stride * length + along % length) * stride + line % stride).to(tl.int64)[None, :, None]
    head = tl.arange(0, heads)[:, None, None]
    channel = head * depth + tl.arange(0, depth)[None, None, :]
    single, double = pixel * (heads * depth) + channel, pixel * (2 * heads * depth) + channel
    live = (number < total)[None, :, None]
    queries, keys = tl.load(q + single, live, 0.0), tl.load(kv + double, live, 0.0)
    values = tl.load(kv + double + heads * depth, live, 0.0)
    place, group = token % window, token // window * 2 + along // length
    logits = tl.dot(queries, tl.permute(keys, (0, 2, 1))) * depth**-0.5
    logits += tl.load(bias + (head * window + place[None, :, None]) * window + place[None, None, :])
    logits = tl.where(group[None, :, None] == group[None, None, :], logits, -1e30)
    weights = tl.exp(logits - tl.max(logits, 2, keep_dims=True))
    return single, double, live, queries, keys, values, weights / tl.sum(weights, 2, keep_dims=True)


@triton.jit
def _put(places: tl.tensor, values: tl.tensor, live: tl.tensor, add: tl.constexpr) -> None:
    if add:
        values += tl.load(places, live, 0.0)
    tl.store(places, values, live)


@triton.jit
def _forward(
    out: tl.tensor,
    q: tl.tensor,
    kv: tl.tensor,
    bias: tl.tensor,
    total: int,
    length: int,
    stride: int,
    shift: int,
    heads: tl.constexpr,
    depth: tl.constexpr,
    window: tl.constexpr,
    add: tl.constexpr,
) -> None:
    single, _, live, _, _, values, weights = _tile(
        q, kv, bias, tl.program_id(0), total, length, stride, shift, heads, depth, window
    )
    _put(out + single, tl.dot(weights.to(values.dtype), values), live, add)


@triton.jit
def _backward(
    grad: tl.tensor,
    to_q: tl.tensor,
    to_kv: tl.tensor,
    to_bias: tl.tensor,
    q: tl.tensor,
    kv: tl.tensor,
    bias: tl.tensor,
    total: int,
    length: int,
    stride: int,
    shift: int,
    heads: tl.constexpr,
    depth: tl.constexpr,
    window: tl.constexpr,
    add: tl.constexpr,
    rounds: tl.constexpr,
) -> None:
    summed = tl.zeros((heads, 16, 16), tl.float32)
    for i in range(rounds):
        single, double, live, queries, keys, values, weights = _tile(
            q, kv, bias, tl.program_id(0) * rounds + i, total, length, stride, shift, heads, depth, window
        )
        given = tl.load(grad + single, live, 0.0)
        pull = tl.dot(given, tl.permute(values, (0, 2, 1)))
        pull = weights * (pull - tl.sum(weights * pull, 2, keep_dims=True))
        summed += pull
        scaled, weights = (pull * depth**-0.5).to(keys.dtype), weights.to(keys.dtype)
        _put(to_q + single, tl.dot(scaled, keys), live, add)
        _put(to_kv + double, tl.dot(tl.permute(scaled, (0, 2, 1)), queries), live, add)
        _put(to_kv + double + heads * depth, tl.dot(tl.permute(weights, (0, 2, 1)), given), live, add)
    tl.store(to_bias + tl.program_id(0) * (heads * 256) + tl.arange(0, heads * 256), tl.reshape(summed, (heads * 256,)))


def _along(axis: int, q: Tensor, kv: Tensor, bias: Tensor, shift: int) -> tuple[Any, ...]:
    """The arguments that both kernels share, for the columns (0) or the rows (1)."""
    (_, height, width, channels), (heads, window) = q.shape, bias.shape[1:3]
    length, stride = (width, 1) if axis else (height, width)
    return q, kv, bias[axis], q.numel() // channels, length, stride, shift, heads, channels // heads, window, axis > 0


@torch.library.custom_op("rawlift::cuda_attention", mutates_args=())
def attention(q: Tensor, kv: Tensor, bias: Tensor, shift: int) -> Tensor:
    """On contiguous (batch, row, column, channel) tensors."""
    out, programs = torch.empty_like(q), triton.cdiv(q.shape[:3].numel(), TOKENS)
    for axis in 0, 1:
        _forward[programs,](out, *_along(axis, q, kv, bias, shift))
    return out


@torch.library.custom_op("rawlift::cuda_attention_backward", mutates_args=())
def _gradients(grad: Tensor, q: Tensor, kv: Tensor, bias: Tensor, shift: int) -> tuple[Tensor, Tensor, Tensor]:
    to_q, to_kv, (heads, window) = torch.empty_like(q), torch.empty_like(kv), bias.shape[1:3]
    programs, windows = triton.cdiv(q.shape[:3].numel(), TOKENS * _ROUNDS), TOKENS // window
    parts = bias.new_empty(2, programs, heads, windows, window, windows, window)
    for axis in 0, 1:
        _backward[programs,](grad, to_q, to_kv, parts[axis], *_along(axis, q, kv, bias, shift), _ROUNDS, **_LAUNCH)
    return to_q, to_kv, parts.sum(1).sum((2, 4))


def _keep(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    ctx.save_for_backward(*inputs[:3])
    ctx.shift = inputs[3]


attention.register_fake(lambda q, *_: torch.empty_like(q))
_gradients.register_fake(lambda grad, q, kv, bias, shift: tuple(map(torch.empty_like, (q, kv, bias))))
attention.register_autograd(
    lambda ctx, grad: (*_gradients(grad.contiguous(), *ctx.saved_tensors, ctx.shift), None), setup_context=_keep
)
