"""Runs a whole recorded network on one image, in reused buffers.

A network of local operations streams through one thread without returning to Python. One that needs whole maps
runs a stage at a time, and the threads share each stage.
"""

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from rawlift.ops.cpu.jobs import Integers, Map, describe, in_parallel, record, run_bands, scratch_words, workspace
from rawlift.ops.cpu.rows import BAND, SPAN
from rawlift.ops.cpu.schedule import Stage, order_bands, split_into_stages
from rawlift.ops.cpu.simd import LANES
from rawlift.ops.graph import Node, Weights


class _Plan(NamedTuple):
    rounds: list[list[Integers]]
    """The bands of each thread, between the moments at which all threads meet."""
    buffers: dict[Node, Map]
    """Each map's place, in words from the start of the buffer."""
    words: int


class _Space:
    """Gives out the lowest free room in a buffer."""

    def __init__(self) -> None:
        self.live: dict[Node, tuple[int, int]] = {}
        self.words = 0

    def take(self, node: Node, words: int) -> int:
        start = 0
        for low, high in sorted(self.live.values()):
            if start + words > low:
                start = high
        self.live[node], self.words = (start, start + words), max(self.words, start + words)
        return start

    def keep(self, needed: Callable[[Node], bool]) -> None:
        self.live = {node: span for node, span in self.live.items() if needed(node)}


def _chunk(stage: Stage) -> int:
    """How many columns a stage takes at a time."""
    widest = max(node.channels for node in stage.nodes)
    return LANES if widest > 256 else SPAN if stage.shift is None else SPAN // 2


def _arranged(argument: Any) -> Any:
    return argument.arrange(argument.tensor.detach().numpy()) if isinstance(argument, Weights) else argument


class Program:
    def __init__(self, network: Callable[..., Any], inputs: Sequence[Node]) -> None:
        result = network(*inputs)
        self._inputs, self._single = inputs, isinstance(result, Node)
        self._outputs: list[Node] = [result] if self._single else result
        self._stages = split_into_stages(*self._outputs)
        self._nodes = [node for stage in self._stages for node in stage.nodes]
        self._last_use = {source: node.order for node in self._nodes for source in node.sources}
        self._launches = [
            (node.call.kernel, [node, *map(_arranged, node.arguments)]) for node in self._nodes if node.call
        ]
        self._scratch = scratch_words(max(node.channels for node in (*self._nodes, *inputs)))
        self._plan = functools.lru_cache(16)(self._make_plan)

    def __call__(self, *inputs: Tensor) -> Any:
        batch, _, height, width = inputs[0].shape
        plan = self._plan(height, width, torch.get_num_threads())
        start = workspace("maps", plan.words)
        maps = {node: view._replace(data=start + 4 * view.data) for node, view in plan.buffers.items()}
        outs = [torch.from_numpy(np.empty((batch, *node.shape(height, width)), np.float32)) for node in self._outputs]
        outside = list(zip([*self._inputs, *self._outputs], [*inputs, *outs], strict=True))
        for image in range(batch):
            held = {node: x[image].expand(1, *node.shape(height, width)).contiguous() for node, x in outside}
            maps |= {node: describe(x) for node, x in held.items()}
            records = [
                record(kernel, [maps[a] if isinstance(a, Node) else describe(a) for a in arguments])
                for kernel, arguments in self._launches
            ]
            self._run(np.stack(records), plan.rounds)
        outs = [out if node.scale else out[:, :, :1, :1] for node, out in zip(self._outputs, outs, strict=True)]
        return outs[0] if self._single else outs

    def _run(self, records: Integers, rounds: list[list[Integers]]) -> None:
        def work(shares: list[Integers], thread: int) -> None:
            run_bands(records, shares[thread], workspace("scratch", self._scratch), 0, thread)

        for shares in rounds:
            in_parallel(functools.partial(work, shares), len(shares))

    def _make_plan(self, height: int, width: int, threads: int) -> _Plan:
        ends = np.cumsum([0] + [len(stage.nodes) for stage in self._stages])
        if any(stage.whole or not stage.scale for stage in self._stages) or not all(x.scale for x in self._inputs):
            rounds = [self._share(index, height, threads) for index in range(len(self._stages))]
            kept = {node: 0 for stage in self._stages for node in stage.needs if node.call}
        else:
            order, kept = order_bands(self._stages, height)
            rounds, threads = [[order]], 1

        def band(index: int, top: int, bottom: int) -> tuple[int, ...]:
            stage = self._stages[index]
            right = stage.nodes[0].shape(height, width)[2]
            chunk = right if stage.whole else _chunk(stage)
            return ends[index], ends[index + 1], top, bottom, -(stage.shift or 0), right, chunk

        bands = [[np.array([band(*each) for each in share], np.int64) for share in shares] for shares in rounds]
        return _Plan(bands, *self._place(kept, height, width, threads))

    def _share(self, index: int, height: int, threads: int) -> list[list[tuple[int, int, int]]]:
        """A stage's bands, dealt out in runs."""
        stage = self._stages[index]
        rows = stage.nodes[0].shape(height, 0)[1]
        edges = [0, *range(BAND - (stage.shift or 0), rows, BAND), rows]
        bands = [(index, top, bottom) for top, bottom in itertools.pairwise(edges)]
        shares = (bands[len(bands) * i // threads : len(bands) * (i + 1) // threads] for i in range(threads))
        return [share for share in shares if share]

    def _place(self, kept: dict[Node, int], height: int, width: int, threads: int) -> tuple[dict[Node, Map], int]:
        """First each thread's chunks, then the maps between stages. `kept` gives their rows, or 0 for all."""
        chunks, between, buffers = _Space(), _Space(), {}
        for stage in self._stages:
            between.keep(lambda node, now=stage.nodes[0].order: kept[node] > 0 or self._last_use[node] >= now)  # type: ignore[misc]
            for node in (node for node in stage.nodes if node not in self._outputs):
                shape = channels, rows, columns = node.shape(height, width)
                if node in kept:
                    # The margin takes the overhang of shifted windows. An odd pitch spreads planes over the cache.
                    ring, plane = 1 << ((kept[node] or rows) - 1).bit_length(), (columns + 2 * LANES) | LANES
                    row = plane * channels + LANES
                    start = between.take(node, row * (ring if kept[node] else rows))
                    buffers[node] = Map(start + LANES, plane, row, ring - 1, *shape)
                else:
                    chunks.keep(lambda other, now=node.order: self._last_use[other] >= now)  # type: ignore[misc]
                    row = channels * _chunk(stage) + LANES
                    buffers[node] = Map(chunks.take(node, BAND * row), _chunk(stage), row, -1, *shape, follows=1)
        own, shared = chunks.words, threads * chunks.words
        for node, view in buffers.items():
            buffers[node] = view._replace(per_thread=own) if view.follows else view._replace(data=view.data + shared)
        return buffers, shared + between.words
