"""Which implementation runs the operations."""

import contextlib
import os
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import Literal, get_args

import torch
from torch import Tensor

from rawlift.errors import UsageError

Backend = Literal["bfloat16", "float32", "plain", "compiled"]
"""On the CPU: kernels with bfloat16 products where it has them, float32 kernels, or the plain definitions.

GPUs run PyTorch, in half precision only under "bfloat16" and "compiled". The latter adds
torch.compile, Triton kernels and, in training, CUDA graphs. It means "bfloat16" on a CPU.
"""

_chosen: ContextVar[str | None] = ContextVar("backend", default=None)
_interceptor: ContextVar[Callable[..., Tensor] | None] = ContextVar("interceptor", default=None)


def current_backend() -> Backend:
    name = _chosen.get() or os.environ.get("RAWLIFT_BACKEND") or "bfloat16"
    for backend in get_args(Backend):
        if backend == name:
            return backend
    raise UsageError(f"RAWLIFT_BACKEND: {name!r} is not one of {', '.join(get_args(Backend))}")


@contextlib.contextmanager
def use_backend(backend: Backend) -> Iterator[None]:
    token = _chosen.set(backend)
    try:
        yield
    finally:
        _chosen.reset(token)


def current_interceptor() -> Callable[..., Tensor] | None:
    return None if torch.compiler.is_dynamo_compiling() else _interceptor.get()


@contextlib.contextmanager
def intercept(interceptor: Callable[..., Tensor]) -> Iterator[None]:
    """Run each operation as `interceptor(definition, *arguments)`, with no kernels."""
    token = _interceptor.set(interceptor)
    try:
        yield
    finally:
        _interceptor.reset(token)


def is_traced() -> bool:
    """Whether an export is recording the operations."""
    return torch.jit.is_tracing()  # type: ignore[attr-defined]
