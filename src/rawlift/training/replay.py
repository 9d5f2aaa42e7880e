"""Running a function as a CUDA graph, which launches its thousands of small kernels at once."""

from collections import deque
from collections.abc import Callable
from typing import Generic, TypeVar

import torch
from torch import Tensor

T = TypeVar("T")
_REHEARSALS = 2
_QUEUED = 2


class Replay(Generic[T]):
    """For a function of tensors whose shapes never change. Each call overwrites the result of the last."""

    result: T

    def __init__(self, function: Callable[..., T], device: torch.device) -> None:
        self.function, self.device, self.calls = function, device, 0
        self.stream, self.graph = torch.cuda.Stream(device), torch.cuda.CUDAGraph()
        self.inputs, self.queued = list[Tensor](), deque[torch.cuda.Event]()

    def __call__(self, *inputs: Tensor) -> T:
        self.inputs = self.inputs or [x.new_empty(x.shape, device=self.device) for x in inputs]
        for kept, x in zip(self.inputs, inputs, strict=True):
            kept.copy_(x, non_blocking=True)
        user, self.calls = torch.cuda.current_stream(self.device), self.calls + 1
        if self.calls <= _REHEARSALS:  # Compiling and tuning cannot be recorded.
            self.stream.wait_stream(user)
            with torch.cuda.stream(self.stream):
                result = self.function(*self.inputs)
            user.wait_stream(self.stream)
            return result
        if self.calls == _REHEARSALS + 1:  # Other threads go on making samples meanwhile.
            with torch.cuda.graph(self.graph, stream=self.stream, capture_error_mode="thread_local"):
                self.result = self.function(*self.inputs)
        self.graph.replay()
        self.queued.append(user.record_event())
        if len(self.queued) > _QUEUED:  # So that the clock follows the device.
            self.queued.popleft().synchronize()
        return self.result
