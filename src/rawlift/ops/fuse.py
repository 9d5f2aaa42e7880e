"""Runs a network by the fastest route that its inputs allow."""

import threading
import weakref
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from rawlift.ops.backend import current_backend
from rawlift.ops.graph import NoKernelError

_programs: weakref.WeakKeyDictionary[nn.Module, tuple[Any, Callable[..., Tensor]]] = weakref.WeakKeyDictionary()
_lock = threading.Lock()


def _suits_kernels(x: Tensor) -> bool:
    """Kernels take float32 maps on the CPU, in multiples of 8 rows and 16 columns, outside export and compilation."""
    if torch.compiler.is_compiling() or torch.jit.is_tracing():  # type: ignore[attr-defined]
        return False
    if current_backend() == "plain":
        return False
    return x.is_cpu and x.dtype == torch.float32 and x.numel() > 0 and x.shape[2] % 8 == 0 and x.shape[3] % 16 == 0


def _is_hooked(module: nn.Module) -> bool:
    return any(part._forward_hooks or part._forward_pre_hooks for part in module.modules() if part is not module)


def fuse(module: nn.Module, network: Callable[..., Tensor], *inputs: Tensor) -> Tensor:
    """`network(*inputs)`, for a method of `module` that is written in `rawlift.ops` alone, on maps of one size.

    On the CPU it runs in kernels, unless hooks want to see the tensors inside.
    """
    if not _suits_kernels(inputs[0]) or _is_hooked(module):
        return network(*inputs)
    # Imported here, because a GPU needs no Numba and inference needs no backward kernels.
    try:
        if torch.is_grad_enabled():
            from rawlift.ops.cpu import autograd

            return autograd.network(*autograd.prepare(network, inputs))[0]
        from rawlift.ops.cpu.program import Program

        # Comparing values also notices edits through `.data`, which leave no other trace.
        state = current_backend(), b"".join(t.detach().numpy().tobytes() for t in module.parameters())
        with _lock:
            known, program = _programs.get(module, (None, network))
            if known != state:
                program = Program(network, [x.shape[1] for x in inputs])
                _programs[module] = state, program
        return program(*inputs)
    except NoKernelError:
        return network(*inputs)
