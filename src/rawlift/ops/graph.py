"""What a network's operations record when they are given stand-ins in place of tensors."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

Floats = NDArray[np.float32]
_counter = itertools.count()


class Weights(NamedTuple):
    """A parameter, and how a kernel wants its values laid out."""

    tensor: Tensor
    arrange: Callable[[Floats], Floats] = np.ascontiguousarray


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
    """For attention along rows and columns, where the windows start."""
    whole: bool = False
    """Whether it may read anywhere in its arguments."""


@dataclass(eq=False)
class Node:
    """The result of an operation's call, or an input of the network."""

    channels: int
    scale: int = 1
    """0 for one value per channel, which kernels hold as two equal rows of sixteen."""
    call: Call | None = None
    operation: str = ""
    order: int = field(default_factory=_counter.__next__)
    twins: dict[bool, "Node | None"] = field(default_factory=dict)
    """The same map in bfloat16 pairs, by whether it went through GELU."""

    @classmethod
    def like(cls, x: Tensor) -> "Node":
        return cls(x.shape[1], int(x.shape[2:] != (1, 1)))

    def shape(self, height: int, width: int) -> tuple[int, int, int]:
        """For inputs of this size."""
        return self.channels, height * self.scale or 2, width * self.scale or 16

    @property
    def arguments(self) -> Sequence[Any]:
        return self.call.arguments if self.call else ()

    @property
    def sources(self) -> list["Node"]:
        return [argument for argument in self.arguments if isinstance(argument, Node)]


class NoKernelError(Exception):
    """An operation has settings that only its plain definition covers."""


def calls_behind(*outputs: Node) -> list[tuple[Node, Call]]:
    """The outputs and all that they depend on, in the order in which they were recorded."""
    nodes, waiting = set(), list(outputs)
    while waiting:
        if (node := waiting.pop()) not in nodes:
            nodes.add(node)
            waiting += node.sources
    return [(node, node.call) for node in sorted(nodes, key=lambda node: node.order) if node.call]
