"""Runs a network by the fastest route that its inputs allow."""

import threading
import weakref
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from rawlift.ops import current_backend, suits_kernels
from rawlift.ops.graph import NoKernelError

_programs: weakref.WeakKeyDictionary[nn.Module, tuple[Any, Callable[..., Tensor] | None]] = weakref.WeakKeyDictionary()
_lock = threading.Lock()


def _is_hooked(module: nn.Module) -> bool:
    return any(part._forward_hooks or part._forward_pre_hooks for part in module.modules() if part is not module)


def fuse(module: nn.Module, network: Callable[..., Tensor], *inputs: Tensor) -> Tensor:
    """`network(*inputs)`, for a method of `module` that is written in `rawlift.ops` alone.

    CPU inference runs it as one program, unless hooks want to see the tensors inside.
    """
    if torch.is_grad_enabled() or not suits_kernels(inputs[0]) or _is_hooked(module):
        return network(*inputs)
    from rawlift.ops.cpu.program import Program

    # Comparing values also notices edits through `.data`, which leave no other trace.
    state = current_backend(), b"".join(t.detach().numpy().tobytes() for t in module.parameters())
    with _lock:
        known, program = _programs.get(module, (None, None))
        if known != state:
            try:
                program = Program(network, [x.shape[1] for x in inputs])
            except NoKernelError:
                program = None
            _programs[module] = state, program
    return (program or network)(*inputs)
