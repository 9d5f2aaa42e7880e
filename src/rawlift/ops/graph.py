"""What a network's operations record when they are given stand-ins in place of tensors."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

_counter = itertools.count()


@dataclass(frozen=True)
class Call:
    """A kernel with everything but its output. Only the first argument is read beyond the output's own pixel."""

    kernel: Callable[[int], None]
    arguments: Sequence[Any]
    channels: int
    reach: int = 0
    """How many neighbours on each side it reads."""
    factor: int = 1
    """How many times finer the output is."""
    shift: int | None = None
    """For attention, where the windows start."""


@dataclass(eq=False)
class Node:
    """The result of a call, or an input of the network."""

    channels: int
    scale: int = 1
    call: Call | None = None
    order: int = field(default_factory=_counter.__next__)

    @property
    def shape(self) -> tuple[int, int]:
        return 1, self.channels

    @property
    def sources(self) -> list["Node"]:
        return [argument for argument in self.call.arguments if isinstance(argument, Node)] if self.call else []


class NoKernelError(Exception):
    """An operation has settings that only its plain definition covers."""
