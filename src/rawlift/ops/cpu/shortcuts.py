"""Cheaper calls with the same result, for inference. Each is None where its pattern does not fit.

A call that a shortcut has absorbed is dropped with all others that no output needs.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from rawlift.ops.cpu import calls, thin, winograd
from rawlift.ops.cpu import conv as products
from rawlift.ops.cpu import enlarge as finer
from rawlift.ops.cpu.pairs import reading_pairs
from rawlift.ops.cpu.rows import WITH_GELU, WITH_RELU
from rawlift.ops.cpu.simd import HAS_AVX512, OUTPUTS
from rawlift.ops.graph import Call, Node, Weights


def conv(
    x: Node,
    weight: Tensor,
    bias: Tensor,
    base: Node | None = None,
    gelu: bool = False,
    exact: bool = False,
    repeat: bool = False,
) -> Call | None:
    channels, inputs, _, size = weight.shape
    if (x.operation, channels, size, gelu) == ("layer_norm", 2, 1, True):
        source, *norm = x.arguments
        kernel = thin.after_norm(calls.paired() and not exact)
        return Call(kernel, [source, base, Weights(weight), Weights(bias), *norm], channels)
    if size != 3 or base or gelu or repeat:
        return None
    if x.call and x.operation == "enlarge":  # Both are linear, so the products can be made before the enlargement.
        taps, factor = weight.permute(0, 2, 3, 1).reshape(-1, inputs, 1, 1), x.call.factor
        coarse = calls.apply("conv", x.arguments[0], taps, taps.new_zeros(len(taps)), exact=exact)
        return Call(finer.sum_taps(factor), [coarse, Weights(bias), finer.tap_weights(factor)], channels, 1, factor)
    if channels == 3 and HAS_AVX512:  # Its sums need 24 registers.
        return Call(thin.to_rgb, [x, None, None, Weights(weight, thin.arrange), Weights(bias), size], channels, 1)
    return None


def reassemble(x: Node, logits: Node, base: Node, factor: int) -> Call | None:
    """An enlarged base is made again here, in cache."""
    if not base.call or base.operation != "enlarge":
        return None
    return calls.reassemble(x, logits, calls.apply("enlarge", base.arguments[0], base.call.factor), factor)


def relu(x: Node, slope: float = 0.0) -> Call | None:
    if slope or not x.call or x.operation != "conv" or x.call.kernel is not products.forward(int(calls.paired())):
        return None
    return None if x.arguments[1] else replace(x.call, arguments=[*x.arguments, None, WITH_RELU])


def _by_winograd(call: Call) -> Call | None:
    """For wide convolutions only, since the products that it saves must pay for mixing the rows."""
    if call.kernel is not products.forward(1) or call.reach != 1:
        return None
    x, base, before, weight, bias, size, repeat, inlet, *outlet = call.arguments
    outputs, inputs = weight.tensor.shape[:2]
    if outlet or inlet == WITH_GELU or outputs % OUTPUTS or inputs % 2 or min(inputs, outputs) < 24:
        return None
    arguments = [x, base, before, Weights(weight.tensor, winograd.arrange), bias, size, repeat, inlet]
    return replace(call, kernel=winograd.forward, arguments=arguments)


_SHORTCUTS: dict[str, Callable[..., Call | None]] = {"conv": conv, "reassemble": reassemble, "relu": relu}


def apply(operation: str, *args: Any, **options: Any) -> Node:
    """Record an operation, by a shortcut if one fits."""
    if torch.is_grad_enabled():
        return calls.apply(operation, *args, **options)
    call = _SHORTCUTS[operation](*args, **options) if operation in _SHORTCUTS else None
    call = call or reading_pairs(getattr(calls, operation)(*args, **options), operation)
    return calls.result_of(_by_winograd(call) or call, operation)
