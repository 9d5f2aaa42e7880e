"""The forward kernel and its arguments for each operation of `rawlift.ops.plain`, under the same names."""

from functools import partial
from typing import Any

import numpy as np
from torch import Tensor

from rawlift.ops.backend import current_backend
from rawlift.ops.cpu import attention as windows
from rawlift.ops.cpu import conv as products
from rawlift.ops.cpu import depthwise as planes
from rawlift.ops.cpu import enlarge as finer
from rawlift.ops.cpu import pointwise
from rawlift.ops.cpu import sample as shifts
from rawlift.ops.cpu.simd import HAS_BFLOAT16
from rawlift.ops.graph import Call, Floats, Node, NoKernelError, Weights


def apply(operation: str, x: Node, *args: Any, **options: Any) -> Node:
    call = globals()[operation](x, *args, **options)
    return Node(call.channels, x.scale * call.factor, call, operation)


def require(covered: bool) -> None:
    if not covered:
        raise NoKernelError


def _padded(bias: Floats) -> Floats:
    return np.concatenate([bias, np.zeros(products.OUTPUTS, np.float32)])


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
    paired = HAS_BFLOAT16 and not exact and current_backend() != "float32"
    parameters = Weights(weight, partial(products.arrange, paired=paired)), Weights(bias, _padded)
    return Call(products.forward(int(paired)), [x, base, None, *parameters, size, repeat, gelu], channels, size // 2)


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
    require(bias.shape[-1] == windows.WINDOW)
    lead = -shift % windows.WINDOW
    return Call(windows.forward, [queries, pairs, Weights(bias), bias.shape[1], lead], queries.channels, shift=lead)


def reassemble(x: Node, logits: Node | None, base: Node | None, factor: int) -> Call:
    require(factor in (2, 4, 8))
    return Call(finer.forward(factor), [x, logits, base, finer.bilinear_weights(factor)], x.channels, 1, factor)


def enlarge(x: Node, factor: int) -> Call:
    return reassemble(x, None, None, factor)


def shuffle(x: Node, factor: int) -> Call:
    require(factor in (2, 4, 8) and x.call is not None)
    return Call(pointwise.pixel_shuffle(factor), [x], x.channels // factor**2, factor=factor)


def add(x: Node, other: Node) -> Call:
    return Call(pointwise.combine, [x, other, None], x.channels)


def relu(x: Node) -> Call:
    return Call(pointwise.combine, [x, None, x], x.channels)
