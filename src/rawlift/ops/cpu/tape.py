"""Runs a recorded network forward and backward for training.

Each thread takes whole images through all the kernels, so a map is still in cache when the next kernel reads it.
Everything but the addresses is worked out once.
"""

import itertools
import math
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from rawlift.ops.cpu.gradients import Backward, Launch, Sums
from rawlift.ops.cpu.jobs import ADDRESSES, Map, describe, in_parallel, record, run_bands, scratch_words, workspace
from rawlift.ops.cpu.simd import LANES
from rawlift.ops.graph import Call, Floats, Node, Weights

Place = tuple[Hashable, Map]
"""The name of a buffer, and a map whose `data` counts bytes from that buffer's start."""


class _Pass:
    """Launches, with their addresses left open."""

    def __init__(self, launches: Sequence[Launch], places: dict[Any, Place], slots: dict[int, int]) -> None:
        self._buffers: dict[Hashable, int] = {None: 0}
        self._weights: list[tuple[int, Callable[[Floats], Floats]]] = []
        self._constants = [a for launch in launches for a in launch.arguments if isinstance(a, np.ndarray)]
        records, bands = [], []
        self._owners = np.zeros((len(launches), len(ADDRESSES)), np.intp)
        for index, (kernel, arguments, over, shift) in enumerate(launches):
            maps = []
            for column, argument in enumerate(arguments):
                if isinstance(argument, Weights):
                    place: Place = len(self._weights), Map(0)
                    self._weights.append((slots[id(argument.tensor)], argument.arrange))
                else:
                    place = places[argument] if isinstance(argument, Node | Sums) else (None, describe(argument))
                self._owners[index, column] = self._buffers.setdefault(place[0], len(self._buffers))
                maps.append(place[1])
            records.append(record(kernel, maps))
            view = places[over][1]
            bands.append((index, index + 1, 0, view.height, -(shift or 0), view.width, view.width + LANES))
        self._records, self._bands = np.stack(records), np.array(bands, np.int64)
        self._scratch = scratch_words(2 * max(view.channels for _, view in places.values()))

    def run(self, buffers: dict[Any, Any], weights: Sequence[Tensor], images: int, threads: int) -> None:
        """`buffers` are arrays and tensors by name."""
        arranged = [arrange(weights[slot].detach().numpy()) for slot, arrange in self._weights]
        buffers = {None: None, **dict(enumerate(arranged)), **buffers}
        starts = np.array(
            [b.data_ptr() if isinstance(b, Tensor) else describe(b).data for b in map(buffers.get, self._buffers)]
        )
        records = self._records.copy()
        records[:, ADDRESSES] += starts[self._owners]

        def work(thread: int) -> None:
            for image in range(thread, images, threads):
                run_bands(records, self._bands, workspace("scratch", self._scratch), image, thread)

        in_parallel(work, threads)


def _aligned(*shape: int) -> Floats:
    """An empty array that starts on a cache line. NumPy asks for huge pages, which PyTorch does not."""
    size = math.prod(shape)
    words = np.empty(size + 2 * LANES, np.float32)
    return words[-words.ctypes.data % 64 // 4 :][:size].reshape(shape)


class Tape:
    def __init__(
        self,
        calls: Sequence[tuple[Node, Call]],
        inputs: Sequence[Node],
        like: Sequence[Tensor],
        weights: Sequence[Tensor],
    ) -> None:
        self._height, self._width = like[0].shape[2:]
        output, slots = calls[-1][0], {id(tensor): slot for slot, tensor in enumerate(weights)}
        gradient, self.wanted = Node(output.channels, output.scale), [i for i, x in enumerate(like) if x.requires_grad]
        backward = Backward(calls, gradient, [inputs[i] for i in self.wanted])
        self.output_shape = self._shape(output)

        outside = [*inputs, output, gradient, *backward.results]
        places: dict[Any, Place] = {node: (("outside", i), self._dense(node)) for i, node in enumerate(outside)}
        self.saved_words = self._place(places, "saved", [[node] for node, _ in calls], reuse=False)
        views = [view for buffer, view in places.values() if buffer == "saved"]
        ends = [view.data // 4 + view.row * (y + 1) for view in views for y in range(view.height)]
        self._gaps = np.array(ends, np.intp) // LANES - 1
        self._spare_words = self._place(places, "spare", [launch.arguments for launch in backward.launches], reuse=True)
        sums = [a for launch in backward.launches for a in launch.arguments if isinstance(a, Sums)]
        *starts, self._sum_words = itertools.accumulate((math.prod(s.shape) for s in sums), initial=0)
        self._sums = []
        for total, start in zip(sums, starts, strict=True):
            places[total] = "sums", Map(4 * start, per_thread=self._sum_words)
            span = slice(start, start + math.prod(total.shape))
            self._sums.append((slots[id(total.weights.tensor)], span, total.shape, total.read))

        forward = [Launch(call.kernel, [node, *call.arguments], node, call.shift) for node, call in calls]
        self._forward, self._backward = _Pass(forward, places, slots), _Pass(backward.launches, places, slots)

    def _shape(self, node: Node) -> tuple[int, int, int]:
        return node.shape(self._height, self._width)

    def _dense(self, node: Node) -> Map:
        channels, height, width = self._shape(node)
        return Map(0, height * width, width, -1, channels, height, width, channels * height * width)

    def _place(self, places: dict[Any, Place], buffer: str, steps: Sequence[Sequence[Any]], reuse: bool) -> int:
        """Give the steps' new maps room in a buffer, and return its size: one per thread if reused, else per image."""
        fresh = [dict.fromkeys(a for a in step if isinstance(a, Node) and a not in places) for step in steps]
        last = {node: index for index, nodes in enumerate(fresh) for node in nodes}
        views: dict[Node, Map] = {}
        free: dict[int, list[int]] = {}
        words = 0
        for index, nodes in enumerate(fresh):
            for node in (node for node in nodes if node not in views):
                channels, height, width = self._shape(node)
                row = channels * width + LANES  # Whole planes, or rows of 2^n words, would collide in the cache.
                if not free.get(row * height):
                    free[row * height], words = [4 * words], words + row * height
                views[node] = Map(free[row * height].pop(), width, row, -1, channels, height, width)
            for view in (views[node] for node in nodes if reuse and last[node] == index):
                free[view.row * view.height].append(view.data)
        for node, view in views.items():
            places[node] = buffer, view._replace(per_thread=words) if reuse else view._replace(per_image=words)
        return words

    def _run(self, steps: _Pass, outside: Sequence[Tensor | None], weights: Sequence[Tensor], **buffers: Any) -> None:
        named = {("outside", i): tensor if tensor is None else tensor.contiguous() for i, tensor in enumerate(outside)}
        images = len(buffers["saved"])
        steps.run(named | buffers, weights, images, _threads(images))

    def forward(self, inputs: Sequence[Tensor], weights: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        """The output, and every map on the way to it."""
        images = len(inputs[0])
        output, saved = torch.empty(images, *self.output_shape), torch.from_numpy(_aligned(images, self.saved_words))
        saved.numpy().reshape(images, self.saved_words // LANES, LANES)[:, self._gaps] = 0  # The padding of rows.
        self._run(self._forward, [*inputs, output], weights, saved=saved)
        return output, saved

    def backward(
        self, gradient: Tensor, saved: Tensor, inputs: Sequence[Tensor], weights: Sequence[Tensor]
    ) -> list[Tensor]:
        """The gradients of the wanted inputs, then of the weights."""
        threads, found = _threads(len(saved)), [torch.empty(inputs[i].shape) for i in self.wanted]
        sums, spare = _aligned(threads, self._sum_words), workspace("spare", threads * self._spare_words)
        sums.fill(0)
        self._run(self._backward, [*inputs, None, gradient, *found], weights, saved=saved, sums=sums, spare=spare)
        total = sums[0] if threads == 1 else sums.sum(0)
        d_weights = [np.zeros(weight.shape, np.float32) for weight in weights]
        for slot, span, shape, read in self._sums:
            d_weights[slot] += read(total[span].reshape(shape))
        return found + [torch.from_numpy(array) for array in d_weights]


def _threads(images: int) -> int:
    return min(torch.get_num_threads(), images)
