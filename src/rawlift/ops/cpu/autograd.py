"""A recorded network as one `torch.library` operation with a backward pass."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from rawlift.ops.cpu.calls import require
from rawlift.ops.cpu.tape import Tape
from rawlift.ops.graph import Node, Weights, calls_behind

_numbers: dict[Hashable, int] = {}
_tapes: list[Tape] = []


def prepare(function: Callable[..., Any], inputs: Sequence[Tensor]) -> tuple[list[Tensor], list[Tensor], int]:
    """The arguments with which `network` computes `function(*inputs)`."""
    stand_ins = [Node.like(x) for x in inputs]
    require(all(node.scale for node in stand_ins))
    calls = calls_behind(function(*stand_ins))
    positions = {node: index for index, node in enumerate([*stand_ins, *(node for node, _ in calls)])}
    weights: list[Tensor] = []
    slots: dict[int, int] = {}

    def outline(argument: Any) -> Hashable:
        if isinstance(argument, Weights):
            tensor = argument.tensor
            if slots.setdefault(id(tensor), len(weights)) == len(weights):
                weights.append(tensor)
            return slots[id(tensor)], tensor.shape, tensor.requires_grad
        if isinstance(argument, Node):
            return (positions[argument],)
        return argument.tobytes() if isinstance(argument, np.ndarray) else argument

    key = (
        *((x.shape[1:], x.requires_grad) for x in inputs),
        *((call.kernel, *map(outline, call.arguments)) for _, call in calls),
    )
    if key not in _numbers:
        _tapes.append(tape := Tape(calls, stand_ins, inputs, weights))
        _numbers[key] = _tapes.index(tape)
    return list(inputs), weights, _numbers[key]


_library = torch.library.Library("rawlift", "DEF")
_library.define("network(Tensor[] inputs, Tensor[] weights, int tape) -> (Tensor, Tensor)")
_library.define(
    "network_backward(Tensor gradient, Tensor saved, Tensor[] inputs, Tensor[] weights, int tape) -> Tensor[]"
)
_library.impl("network", lambda inputs, weights, tape: _tapes[tape].forward(inputs, weights), "CPU")
_library.impl("network_backward", lambda *arguments: _tapes[arguments[-1]].backward(*arguments[:-1]), "CPU")
network, network_backward = torch.ops.rawlift.network.default, torch.ops.rawlift.network_backward.default


@torch.library.register_fake(network, lib=_library)
def _output_shapes(inputs: list[Tensor], weights: list[Tensor], tape: int) -> tuple[Tensor, Tensor]:
    x = inputs[0]
    return x.new_empty(x.shape[0], *_tapes[tape].output_shape), x.new_empty(x.shape[0], _tapes[tape].saved_words)


@torch.library.register_fake(network_backward, lib=_library)
def _gradient_shapes(
    gradient: Tensor, saved: Tensor, inputs: list[Tensor], weights: list[Tensor], tape: int
) -> list[Tensor]:
    return [x.new_empty(x.shape) for x in (*(inputs[i] for i in _tapes[tape].wanted), *weights)]


def _remember(ctx: Any, inputs: tuple[list[Tensor], list[Tensor], int], output: tuple[Tensor, Tensor]) -> None:
    maps, weights, ctx.tape = inputs
    ctx.maps = len(maps)
    ctx.save_for_backward(output[1], *maps, *weights)
    ctx.mark_non_differentiable(output[1])
    ctx.set_materialize_grads(False)


def _differentiate(ctx: Any, gradient: Tensor, _: None) -> tuple[list[Tensor | None], list[Tensor], None]:
    (saved, *tensors), wanted = ctx.saved_tensors, _tapes[ctx.tape].wanted
    found = network_backward(gradient, saved, tensors[: ctx.maps], tensors[ctx.maps :], ctx.tape)
    return [found[wanted.index(i)] if i in wanted else None for i in range(ctx.maps)], found[len(wanted) :], None


torch.library.register_autograd(network, _differentiate, setup_context=_remember, lib=_library)
