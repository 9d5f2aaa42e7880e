"""The forward kernel and its arguments for each operation of `rawlift.ops.plain`, under the same names."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from rawlift.ops.backend import current_backend
from rawlift.ops.cpu import attention as windows
from rawlift.ops.cpu import conv as products
from rawlift.ops.cpu import depthwise as planes
from rawlift.ops.cpu import enlarge as finer
from rawlift.ops.cpu import pointwise
from rawlift.ops.cpu import sample as shifts
from rawlift.ops.cpu.simd import HAS_BFLOAT16
from rawlift.ops.graph import Call, Node, NoKernelError

Source = Tensor | Node


def apply(definition: Callable[..., Tensor], x: Node, *args: Any, **options: Any) -> Node:
    call = globals()[definition.__name__](x, *args, **options)
    return Node(call.channels, x.scale * call.factor, call)


def values(parameter: Tensor) -> NDArray[np.float32]:
    return np.ascontiguousarray(parameter.detach().numpy())


def is_exact(exact: bool) -> bool:
    """Whether products stay float32, given what the layer asks for."""
    return exact or not HAS_BFLOAT16 or current_backend() == "float32"


def require(covered: bool) -> None:
    if not covered:
        raise NoKernelError


def conv(
    x: Source,
    weight: Tensor,
    bias: Tensor,
    base: Source | None = None,
    gelu: bool = False,
    exact: bool = False,
    repeat: bool = False,
    before: Tensor | None = None,
) -> Call:
    channels, size, paired = weight.shape[0], weight.shape[-1], not is_exact(exact)
    require(size <= 7)
    panels, padded = products.arrange(values(weight), paired), np.zeros(channels + products.OUTPUTS, np.float32)
    padded[:channels] = values(bias)
    return Call(
        products.forward(int(paired)), [x, base, before, panels, padded, size, repeat, gelu], channels, size // 2
    )


def depthwise(x: Source, weight: Tensor, bias: Tensor) -> Call:
    size = weight.shape[-1]
    require(size <= 7)
    return Call(planes.forward(size), [x, values(weight), values(bias)], x.shape[1], size // 2)


def layer_norm(x: Source, weight: Tensor, bias: Tensor) -> Call:
    return Call(pointwise.layer_norm, [x, values(weight), values(bias)], x.shape[1])


def sample(x: Source, offsets: Source, reach: int) -> Call:
    require(reach <= 4)
    return Call(shifts.forward(reach), [x, offsets], x.shape[1], reach)


def attention(queries: Source, pairs: Source, bias: Tensor, shift: int) -> Call:
    require(bias.shape[-1] == windows.WINDOW)
    lead = -shift % windows.WINDOW
    return Call(windows.forward, [queries, pairs, values(bias), bias.shape[1], lead], queries.shape[1], shift=lead)


def reassemble(x: Source, logits: Source | None, base: Source | None, factor: int) -> Call:
    require(factor in (2, 4, 8))
    return Call(finer.forward(factor), [x, logits, base, finer.bilinear_weights(factor)], x.shape[1], 1, factor)


def enlarge(x: Source, factor: int) -> Call:
    return reassemble(x, None, None, factor)


def shuffle(x: Node, factor: int) -> Call:
    require(factor in (2, 4, 8) and x.call is not None)
    return Call(pointwise.pixel_shuffle(factor), [x], x.channels // factor**2, factor=factor)


def add(x: Node, other: Node | None) -> Call:
    return Call(pointwise.combine, [x, other], x.channels)


def relu(x: Node) -> Call:
    return add(x, None)
