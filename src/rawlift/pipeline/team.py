"""Sharing work among the processes that `torchrun` starts."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    from torch import Tensor

T = TypeVar("T")


@dataclass(frozen=True)
class Team:
    rank: int = 0
    size: int = 1
    local_rank: int = 0
    local_size: int = 1

    @classmethod
    def from_environment(cls) -> "Team":
        if "TORCHELASTIC_RUN_ID" not in os.environ:
            return cls()
        return cls(*(int(os.environ[name]) for name in ("RANK", "WORLD_SIZE", "LOCAL_RANK", "LOCAL_WORLD_SIZE")))

    def device(self, asked: str | None) -> str | None:
        """A GPU of its own for each process on a machine, where there are some."""
        import torch

        if self.local_size > 1 and asked in (None, "cuda") and torch.cuda.is_available():
            return f"cuda:{self.local_rank % torch.cuda.device_count()}"
        return asked

    def threads(self, asked: int | None) -> int | None:
        """An equal share of the machine's cores. `torchrun` would leave each process one."""
        if asked or self.size == 1:
            return asked
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        return max(1, cores // self.local_size)

    @contextmanager
    def joined(self, backend: str = "gloo") -> Iterator[None]:
        """The processes can talk within this block."""
        if self.size == 1:
            yield
            return
        from torch import distributed

        if distributed.is_initialized():
            yield
            return
        distributed.init_process_group(backend, timeout=timedelta(days=7))
        try:
            yield
        finally:
            distributed.destroy_process_group()

    def gather(self, result: T) -> list[T]:
        """Wait for every process's result. `torchrun` ends them all as soon as one exits with a failure."""
        if self.size == 1:
            return [result]
        from torch import distributed

        results: list[Any] = [None] * self.size
        with self.joined():
            distributed.all_gather_object(results, result)
        return results

    def average(self, values: "Tensor") -> "Tensor":
        """Over the processes, in place."""
        if self.size == 1:
            return values
        from torch import distributed

        distributed.all_reduce(values)
        return values.div_(self.size)

    def follow_first(self, values: "Tensor") -> None:
        if self.size > 1:
            from torch import distributed

            distributed.broadcast(values, 0)
