"""Runs a whole recorded network on one image, in reused buffers, without returning to Python."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from rawlift.ops.cpu.jobs import Integers, Map, describe, record, run_bands, scratch_words, workspace
from rawlift.ops.cpu.rows import BAND, SPAN
from rawlift.ops.cpu.schedule import Stage, order_bands, split_into_stages
from rawlift.ops.cpu.simd import LANES
from rawlift.ops.graph import Node, Weights


def _chunk(stage: Stage) -> int:
    """How many columns a stage takes at a time."""
    return SPAN if stage.shift is None else SPAN // 2


def _arranged(argument: Any) -> Any:
    return argument.arrange(argument.tensor.detach().numpy()) if isinstance(argument, Weights) else argument


class Program:
    def __init__(self, network: Callable[..., Tensor], channels: Sequence[int]) -> None:
        self._inputs = [Node(count) for count in channels]
        output = network(*self._inputs)
        assert isinstance(output, Node)
        self._output: Node = output
        self._stages = split_into_stages(output)
        self._nodes = [node for stage in self._stages for node in stage.nodes]
        self._launches = [
            (node.call.kernel, [node, *map(_arranged, node.arguments)]) for node in self._nodes if node.call
        ]
        self._scratch = scratch_words(max(node.channels for node in self._nodes + self._inputs))
        self._plan = functools.lru_cache(16)(self._make_plan)

    def __call__(self, *inputs: Tensor) -> Tensor:
        batch, _, height, width = inputs[0].shape
        bands, buffers, words = self._plan(height, width)
        start, scratch = workspace("maps", words), workspace("scratch", self._scratch)
        maps = {node: view._replace(data=start + 4 * view.data) for node, view in buffers.items()}
        scale = self._output.scale
        out = torch.from_numpy(np.empty((batch, self._output.channels, height * scale, width * scale), np.float32))
        for image in range(batch):
            held = [x[image : image + 1].contiguous() for x in (*inputs, out)]
            maps.update(zip([*self._inputs, self._output], map(describe, held), strict=True))
            records = [
                record(kernel, [maps[a] if isinstance(a, Node) else describe(a) for a in arguments])
                for kernel, arguments in self._launches
            ]
            run_bands(np.stack(records), bands, scratch, 0, 0)
        return out

    def _make_plan(self, height: int, width: int) -> tuple[Integers, dict[Node, Map], int]:
        """The bands, each map's place in words from the start of the buffer, and the buffer's size."""
        order, kept = order_bands(self._stages, height)
        buffers: dict[Node, Map] = {}
        words = 0
        for stage in self._stages:
            words = max(words, self._place_chunks(stage, kept, buffers, height, width))
        for node, rows in kept.items():
            # The margin takes the overhang of shifted windows. An odd pitch spreads planes over the cache.
            rows, plane = 1 << (rows - 1).bit_length(), (width * node.scale + 2 * LANES) | LANES
            shape = node.channels, height * node.scale, width * node.scale
            buffers[node] = Map(words + LANES, plane, plane * node.channels + LANES, rows - 1, *shape)
            words += rows * buffers[node].row
        ends = np.cumsum([0] + [len(stage.nodes) for stage in self._stages])
        bands = [
            (ends[i], ends[i + 1], top, bottom, -(stage.shift or 0), width * stage.scale, _chunk(stage))
            for i, top, bottom in order
            for stage in [self._stages[i]]
        ]
        return np.array(bands, np.int64), buffers, words

    def _place_chunks(
        self, stage: Stage, kept: dict[Node, int], buffers: dict[Node, Map], height: int, width: int
    ) -> int:
        """Put each result that stays inside the stage in the lowest free space, and return the space needed."""
        last_use = {source: node.order for node in stage.nodes for source in node.sources}
        live: dict[Node, tuple[int, int]] = {}
        words, chunk = 0, _chunk(stage)
        for node in stage.nodes:
            if node in kept or node is self._output:
                continue
            live = {other: span for other, span in live.items() if last_use[other] >= node.order}
            start, row = 0, node.channels * chunk + LANES
            for low, high in sorted(live.values()):
                if start + BAND * row > low:
                    start = high
            live[node] = start, start + BAND * row
            buffers[node] = Map(
                start, chunk, row, -1, node.channels, height * node.scale, width * node.scale, follows=1
            )
            words = max(words, live[node][1])
        return words
