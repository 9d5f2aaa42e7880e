"""The operations that networks are written in.

Each has one definition, in `plain`. Under `fuse` they are recorded instead, and on the CPU the whole record
runs in kernels, forward and backward.
"""

import functools
from collections.abc import Callable
from typing import Any, ParamSpec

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
    "use_backend",
]

P = ParamSpec("P")


def _dispatch(definition: Callable[P, Tensor]) -> Callable[P, Tensor]:
    @functools.wraps(definition)
    def operation(x: Any, *args: Any, **options: Any) -> Any:
        if not isinstance(x, Node):
            return definition(x, *args, **options)
        from rawlift.ops.cpu import calls

        return calls.apply(definition.__name__, x, *args, **options)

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
