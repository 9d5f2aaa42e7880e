"""The backward pass of a recorded network, as a list of kernel launches."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from rawlift.ops.cpu import attention, conv, depthwise, enlarge, gate, pointwise, quantize, sample, windows
from rawlift.ops.cpu.calls import require
from rawlift.ops.cpu.compiler import Kernel
from rawlift.ops.cpu.simd import LANES, OUTPUTS
from rawlift.ops.graph import Call, Floats, Node, Weights


class Launch(NamedTuple):
    kernel: Kernel
    arguments: Sequence[Any]
    over: Node
    """The kernel runs on all the pixels of this map."""
    shift: int | None = None


def _over_lanes(sums: Floats) -> Floats:
    return sums.sum(-1)


@dataclass(eq=False)
class Sums:
    """An array to which a kernel adds a parameter's gradient, and how to read the gradient from it."""

    weights: Weights
    shape: Sequence[int]
    read: Callable[[Floats], Floats] = _over_lanes


def _per_lane(weights: Weights) -> Sums:
    return Sums(weights, (*weights.tensor.shape, LANES))


def _like(x: Node) -> Node:
    return Node(x.channels, x.scale)


class Backward:
    """Each operation has a method of its name, which takes its call and the gradient of its result."""

    def __init__(self, calls: Sequence[tuple[Node, Call]], gradient: Node, inputs: Sequence[Node]) -> None:
        """`inputs` are those whose gradients are wanted."""
        self.launches: list[Launch] = []
        self._wanted, self._found = set(inputs), {calls[-1][0]: gradient}
        for node, call in calls:
            if any(
                a.tensor.requires_grad if isinstance(a, Weights) else isinstance(a, Node) and a in self._wanted
                for a in call.arguments
            ):
                self._wanted.add(node)
        for node, call in reversed(calls):
            if node in self._wanted:
                getattr(self, node.operation)(call, self._found[node])
        self.results = [self._make(x, pointwise.combine, self._found.get(x), None) for x in inputs]

    def _make(self, like: Node, kernel: Kernel, *arguments: Any) -> Node:
        out = _like(like)
        self.launches.append(Launch(kernel, [out, *arguments], out))
        return out

    def _zeros(self, like: Node) -> Node:
        return self._make(like, pointwise.combine, None, None)

    def _give(self, x: Node | None, gradient: Node | None) -> None:
        if x in self._wanted and gradient:
            known = self._found.get(x)
            self._found[x] = self._make(x, pointwise.combine, known, gradient) if known else gradient

    def conv(self, call: Call, g: Node) -> None:
        x, base, _, weight, bias, size, repeat, gelu = call.arguments
        outputs, inputs, side, arrange = g.channels, x.channels, conv.SIDE, weight.arrange
        self._give(base, g)

        def read(blocks: Floats) -> Floats:
            blocks = blocks[..., : side * side].reshape(*blocks.shape[:4], side, side).transpose(0, 4, 1, 5, 2, 3)
            return blocks.reshape(-1, blocks.shape[2] * side, size, size)[:outputs, :inputs]

        if weight.tensor.requires_grad or bias.tensor.requires_grad:
            require(not repeat)
            sums = Sums(weight, (-(-outputs // side), -(-inputs // side), size, size, LANES), read)
            kernel = conv.weight_gradient(int(call.kernel is conv.forward(1)))
            self.launches.append(Launch(kernel, [g, x, sums, _per_lane(bias), size, gelu], x))
        if x in self._wanted:
            require(not repeat)
            mirrored = Weights(weight.tensor, lambda values: arrange(values.transpose(1, 0, 2, 3)[..., ::-1, ::-1]))
            so_far, zeros = None if gelu else self._found.pop(x, None), np.zeros(inputs + OUTPUTS, np.float32)
            self._give(x, self._make(x, call.kernel, g, so_far, x if gelu else None, mirrored, zeros, size, 0, 0))

    def depthwise(self, call: Call, g: Node) -> None:
        (x, weight, bias), size = call.arguments, 2 * call.reach + 1
        sums = Sums(weight, (x.channels, 1, size, LANES), lambda taps: taps[..., :size].swapaxes(2, 3))
        self.launches.append(Launch(depthwise.weight_gradient(size), [g, x, sums, _per_lane(bias)], x))
        mirrored = Weights(weight.tensor, lambda values: values[..., ::-1, ::-1].copy())
        self._give(x, self._make(x, call.kernel, g, mirrored, np.zeros(x.channels, np.float32)))

    def layer_norm(self, call: Call, g: Node) -> None:
        x, weight, bias = call.arguments
        self._give(x, self._make(x, pointwise.layer_norm_backward, g, x, weight, _per_lane(weight), _per_lane(bias)))

    def sample(self, call: Call, g: Node) -> None:
        found = [self._zeros(x) for x in call.arguments]
        self.launches.append(Launch(sample.backward(call.reach), [*found, g, *call.arguments], g))
        for x, gradient in zip(call.arguments, found, strict=True):
            self._give(x, gradient)

    def attention(self, call: Call, g: Node) -> None:
        queries, pairs, bias, *settings = call.arguments
        d_queries, d_pairs = _like(queries), _like(pairs)
        arguments = [d_queries, d_pairs, g, queries, pairs, bias, _per_lane(bias), *settings]
        self.launches.append(Launch(attention.backward, arguments, g, call.shift))
        self._give(queries, d_queries)
        self._give(pairs, d_pairs)

    def reassemble(self, call: Call, g: Node) -> None:
        x, logits, base, fixed = call.arguments
        d_x, d_logits = self._zeros(x), logits and _like(logits)
        self.launches.append(Launch(enlarge.backward(call.factor), [d_x, d_logits, g, x, logits, fixed], g))
        for source, gradient in (x, d_x), (logits, d_logits), (base, g):
            self._give(source, gradient)

    enlarge = reassemble

    def shuffle(self, call: Call, g: Node) -> None:
        (x,) = call.arguments
        self._give(x, self._make(x, pointwise.pixel_unshuffle(call.factor), g))

    def add(self, call: Call, g: Node) -> None:
        for x in call.arguments:
            self._give(x, g)

    def relu(self, call: Call, g: Node) -> None:
        x, _, *settings = call.arguments
        self._give(x, self._make(x, call.kernel, x, g, *settings))

    gelu = relu

    def window_attention(self, call: Call, g: Node) -> None:
        queries, pairs, bias, layout = call.arguments
        shape, d_queries, d_pairs = bias.tensor.shape, _like(queries), self._zeros(pairs)
        sums = Sums(bias, windows.arranged_shape(shape), lambda blocks: windows.disarrange(blocks, shape))
        self.launches.append(Launch(windows.backward, [d_queries, d_pairs, g, queries, pairs, bias, sums, layout], g))
        self._give(queries, d_queries)
        self._give(pairs, d_pairs)

    def pool(self, call: Call, g: Node) -> None:
        (x,) = call.arguments
        self._give(x, self._make(x, gate.pool_backward, g, self._found.pop(x, None)))

    def gate(self, call: Call, g: Node) -> None:
        x, logits, base, weight = call.arguments
        d_logits = _like(logits)
        self._give(x, self._make(x, gate.backward, d_logits, g, x, logits, weight))
        self._give(logits, d_logits)
        self._give(base, g)

    def quantize(self, call: Call, g: Node) -> None:
        x, base, grid, *settings = call.arguments
        self._give(base, g)
        self._give(x, self._make(x, quantize.backward, g, x, grid, _per_lane(grid), *settings))
