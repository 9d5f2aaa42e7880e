"""The operations that networks are written in.

Each has one definition, in `plain`. Under `fuse` they are recorded instead, and on the CPU the whole record
runs in kernels, forward and backward. `torch.compile` on CUDA takes the forms in `cuda`.
"""

import functools
from collections.abc import Callable
from typing import Any, ParamSpec

import torch
from torch import Tensor

from rawlift.ops import plain
from rawlift.ops.backend import current_backend, current_interceptor, intercept, is_traced, use_backend
from rawlift.ops.graph import Node
from rawlift.ops.windows import Windows

__all__ = [
    "Windows",
    "add",
    "attention",
    "conv",
    "current_backend",
    "depthwise",
    "enlarge",
    "gate",
    "gelu",
    "intercept",
    "is_traced",
    "layer_norm",
    "pool",
    "quantize",
    "reassemble",
    "relu",
    "sample",
    "shuffle",
    "use_backend",
    "window_attention",
]

P = ParamSpec("P")


def _dispatch(definition: Callable[P, Tensor]) -> Callable[P, Tensor]:
    @functools.wraps(definition)
    def operation(x: Any, *args: Any, **options: Any) -> Any:
        if isinstance(x, Node):
            from rawlift.ops.cpu import shortcuts

            return shortcuts.apply(definition.__name__, x, *args, **options)
        if torch.compiler.is_dynamo_compiling() and x.is_cuda:
            from rawlift.ops.cuda import calls as forms

            return getattr(forms, definition.__name__, definition)(x, *args, **options)
        interceptor = current_interceptor()
        return interceptor(definition, x, *args, **options) if interceptor else definition(x, *args, **options)

    return operation  # type: ignore[return-value]


add = _dispatch(plain.add)
attention = _dispatch(plain.attention)
conv = _dispatch(plain.conv)
depthwise = _dispatch(plain.depthwise)
enlarge = _dispatch(plain.enlarge)
gate = _dispatch(plain.gate)
gelu = _dispatch(plain.gelu)
layer_norm = _dispatch(plain.layer_norm)
pool = _dispatch(plain.pool)
quantize = _dispatch(plain.quantize)
reassemble = _dispatch(plain.reassemble)
relu = _dispatch(plain.relu)
sample = _dispatch(plain.sample)
shuffle = _dispatch(plain.shuffle)
window_attention = _dispatch(plain.window_attention)
