"""The forward kernel and its arguments for each operation of `rawlift.ops.plain`, under the same names."""

from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from rawlift.ops.backend import current_backend
from rawlift.ops.cpu import attention as axes
from rawlift.ops.cpu import conv as products
from rawlift.ops.cpu import depthwise as planes
from rawlift.ops.cpu import enlarge as finer
from rawlift.ops.cpu import gate as gates
from rawlift.ops.cpu import pointwise
from rawlift.ops.cpu import quantize as grids
from rawlift.ops.cpu import sample as shifts
from rawlift.ops.cpu import windows as tokens
from rawlift.ops.cpu.simd import BYTES, HAS_BFLOAT16, HAS_BYTES, OUTPUTS
from rawlift.ops.graph import Call, Floats, Node, NoKernelError, Weights
from rawlift.ops.windows import Windows


def result_of(call: Call, operation: str) -> Node:
    return Node(call.channels, call.arguments[0].scale * call.factor, call, operation)


def apply(operation: str, *args: Any, **options: Any) -> Node:
    return result_of(globals()[operation](*args, **options), operation)


def require(covered: bool) -> None:
    if not covered:
        raise NoKernelError


def paired() -> bool:
    return HAS_BFLOAT16 and current_backend() != "float32"


def _padded(bias: Floats) -> Floats:
    return np.concatenate([bias, np.zeros(OUTPUTS, np.float32)])


def conv(
    x: Node,
    weight: Tensor,
    bias: Tensor,
    base: Node | None = None,
    gelu: bool = False,
    exact: bool = False,
    repeat: bool = False,
) -> Call:
    channels, _, _, size = weight.shape
    require(size <= 7)
    halves = paired() and not exact
    parameters = Weights(weight, partial(products.arrange, paired=halves)), Weights(bias, _padded)
    return Call(products.forward(int(halves)), [x, base, None, *parameters, size, repeat, gelu], channels, size // 2)


def depthwise(x: Node, weight: Tensor, bias: Tensor) -> Call:
    size = weight.shape[-1]
    require(size <= 7)
    return Call(planes.forward(size), [x, Weights(weight), Weights(bias)], x.channels, size // 2)


def layer_norm(x: Node, weight: Tensor, bias: Tensor) -> Call:
    return Call(pointwise.layer_norm, [x, Weights(weight), Weights(bias)], x.channels)


def sample(x: Node, offsets: Node, reach: int) -> Call:
    require(reach <= 4)
    return Call(shifts.forward(reach), [x, offsets], x.channels, reach)


def attention(queries: Node, pairs: Node, bias: Tensor, shift: int) -> Call:
    require(bias.shape[-1] == axes.WINDOW)
    lead = -shift % axes.WINDOW
    return Call(axes.forward(0), [queries, pairs, Weights(bias), bias.shape[1], lead], queries.channels, shift=lead)


def reassemble(x: Node, logits: Node | None, base: Node | None, factor: int) -> Call:
    require(factor in (2, 4, 8))
    return Call(finer.forward(factor), [x, logits, base, finer.bilinear_weights(factor)], x.channels, 1, factor)


def enlarge(x: Node, factor: int) -> Call:
    return reassemble(x, None, None, factor)


def shuffle(x: Node, factor: int) -> Call:
    require(factor in (2, 4, 8) and x.call is not None)
    return Call(pointwise.pixel_shuffle(factor), [x], x.channels // factor**2, factor=factor)


def window_attention(queries: Node, pairs: Node, bias: Tensor, windows: Windows) -> Call:
    require(bias.shape[2] <= tokens.MOST_QUERIES and bias.shape[3] <= tokens.MOST_KEYS)
    arguments = [queries, pairs, Weights(bias, tokens.arrange), tokens.layout(windows, *bias.shape[:2])]
    return Call(tokens.forward(int(paired())), arguments, queries.channels, whole=True)


def pool(x: Node) -> Call:
    return Call(gates.pool, [x], x.channels, factor=0, whole=True)


def gate(x: Node, logits: Node, base: Node, weight: float) -> Call:
    return Call(gates.forward, [x, logits, base, np.array([weight], np.float32)], x.channels)


def quantize(
    x: Node, grid: Tensor, top: int, base: Node | None = None, gelu: bool = False, steps: Tensor | None = None
) -> Call:
    narrow = HAS_BYTES and current_backend() != "float32" and not torch.is_grad_enabled()
    if narrow and steps is not None and x.operation == "conv":
        return _in_bytes(x, grid, base, steps)
    return Call(grids.forward, [x, base, Weights(grid), top, gelu], x.channels)


def _in_bytes(product: Node, grid: Tensor, base: Node | None, steps: Tensor) -> Call:
    """One call for a convolution and the rounding on both sides of it."""
    rounded, _, _, weight, bias, size, *_ = product.arguments
    x, _, before, top, gelu = rounded.arguments
    (step, zero), (out_step, out_zero) = before.tensor.tolist(), grid.tolist()
    integers, ratios = (weight.tensor / steps).round(), steps.flatten() * step / out_step
    levels = bias.tensor / out_step + out_zero - zero * ratios * integers.sum((1, 2, 3))
    constants = np.concatenate(
        [np.array([1 / step, zero, top, out_step, out_zero], np.float32), _padded(ratios.numpy())]
    )
    parameters = Weights(integers, products.arrange_bytes), Weights(levels, _padded)
    return Call(
        products.forward(BYTES), [x, base, None, *parameters, size, 0, gelu, constants], product.channels, size // 2
    )


def add(x: Node, other: Node) -> Call:
    return Call(pointwise.combine, [x, other], x.channels)


def relu(x: Node, slope: float = 0.0) -> Call:
    return Call(pointwise.activate, [x, None, np.array([slope], np.float32), False], x.channels)


def gelu(x: Node) -> Call:
    return Call(pointwise.activate, [x, None, None, True], x.channels)
