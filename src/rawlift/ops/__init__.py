"""The operations that networks are written in.

Each has one definition, in `plain`. On the CPU it runs as a kernel with its own backward pass, and `fuse`
runs a whole network of them without returning to Python.
"""

import functools
from collections.abc import Callable
from importlib import import_module
from typing import Any, ParamSpec

import torch
from torch import Tensor

from rawlift.ops import plain
from rawlift.ops.backend import current_backend, use_backend
from rawlift.ops.graph import Node

__all__ = [
    "add",
    "attention",
    "conv",
    "current_backend",
    "depthwise",
    "enlarge",
    "layer_norm",
    "reassemble",
    "relu",
    "sample",
    "shuffle",
    "suits_kernels",
    "use_backend",
]

P = ParamSpec("P")


def suits_kernels(x: Tensor) -> bool:
    """Kernels take float32 maps on the CPU, in multiples of 8 rows and 16 columns, outside export and compilation."""
    if torch.compiler.is_compiling() or torch.jit.is_tracing() or current_backend() == "plain":
        return False
    return x.is_cpu and x.dtype == torch.float32 and x.numel() > 0 and x.shape[2] % 8 == 0 and x.shape[3] % 16 == 0


def _dispatch(definition: Callable[P, Tensor]) -> Callable[P, Tensor]:
    @functools.wraps(definition)
    def operation(x: Any, *args: Any, **options: Any) -> Any:
        if not isinstance(x, Node) and not suits_kernels(x):
            return definition(x, *args, **options)
        # Imported here, because a GPU needs no Numba and inference needs no backward kernels.
        return import_module(f"rawlift.ops.cpu.{'calls' if isinstance(x, Node) else 'autograd'}").apply(
            definition, x, *args, **options
        )

    return operation  # type: ignore[return-value]


add = _dispatch(plain.add)
attention = _dispatch(plain.attention)
conv = _dispatch(plain.conv)
depthwise = _dispatch(plain.depthwise)
enlarge = _dispatch(plain.enlarge)
layer_norm = _dispatch(plain.layer_norm)
reassemble = _dispatch(plain.reassemble)
relu = _dispatch(plain.relu)
sample = _dispatch(plain.sample)
shuffle = _dispatch(plain.shuffle)
