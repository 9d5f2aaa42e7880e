"""Runs a network by the fastest route that its inputs allow."""

import threading
import weakref
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import torch
from torch import Tensor, nn

from rawlift.ops.backend import current_backend, current_interceptor, is_traced
from rawlift.ops.graph import Node, NoKernelError

Outputs = TypeVar("Outputs", Tensor, list[Tensor])

_programs: weakref.WeakKeyDictionary[nn.Module, tuple[list[Tensor], dict[Any, Any]]] = weakref.WeakKeyDictionary()
_lock = threading.Lock()


def _suits_kernels(x: Tensor) -> bool:
    """Kernels take float32 maps on the CPU, in multiples of 8 rows and 16 columns, outside export and compilation."""
    if torch.compiler.is_compiling() or is_traced():
        return False
    if current_backend() == "plain" or current_interceptor():
        return False
    return x.is_cpu and x.dtype == torch.float32 and x.numel() > 0 and x.shape[2] % 8 == 0 and x.shape[3] % 16 == 0


def _is_hooked(module: nn.Module) -> bool:
    return any(part._forward_hooks or part._forward_pre_hooks for part in module.modules() if part is not module)


def fuse(module: nn.Module, network: Callable[..., Outputs], *inputs: Tensor) -> Outputs:
    """`network(*inputs)`, for a method of `module` that is written in `rawlift.ops` alone.

    The inputs are maps of one size, or pooled. On the CPU it runs in kernels, unless hooks want to see the tensors
    inside. Where gradients are wanted, it must take maps only and give one.
    """
    if inputs[0].is_cuda and torch.is_autocast_enabled("cuda"):  # The layout that tensor cores take.
        return network(inputs[0].contiguous(memory_format=torch.channels_last), *inputs[1:])
    if not _suits_kernels(inputs[0]) or _is_hooked(module):
        return network(*inputs)
    # Imported here, because a GPU needs no Numba and inference needs no backward kernels.
    try:
        if torch.is_grad_enabled():
            from rawlift.ops.cpu import autograd

            return autograd.network(*autograd.prepare(network, inputs))[0]
        return _program(module, network, inputs)(*inputs)
    except NoKernelError:
        return network(*inputs)


def _program(module: nn.Module, network: Callable[..., Any], inputs: Sequence[Tensor]) -> Callable[..., Any]:
    from rawlift.ops.cpu.program import Program

    weights, key = list(module.parameters()), (network.__name__, len(inputs), current_backend())
    with _lock:
        known, programs = _programs.get(module, (None, {}))
        # Comparing values also notices edits through `.data`, which leave no other trace.
        if known is None or len(known) != len(weights) or not all(map(torch.equal, known, weights)):
            known, programs = _programs[module] = [weight.clone() for weight in weights], {}
        if key not in programs:
            programs[key] = Program(network, [Node.like(x) for x in inputs])
        return programs[key]
