"""Attention within windows of any shape.

A table of moves copies a window's tokens into rows, one for each channel of a head. Queries then lie across the
lanes, so the products are those of a convolution and the softmax needs no sums across lanes.
"""

import functools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rawlift.ops.cpu.compiler import Kernel, routine
from rawlift.ops.cpu.jobs import Map, arguments, region, scratch_of
from rawlift.ops.cpu.rows import clear, exp, locate, read
from rawlift.ops.cpu.simd import (
    LANES,
    OUTPUTS,
    ROWS,
    Address,
    Vector,
    broadcast,
    full,
    integer,
    lane_sums,
    load,
    outer,
    pair,
    pick,
    prefetch,
    store,
    store_lanes,
    where_less,
)
from rawlift.ops.graph import Floats
from rawlift.ops.windows import Windows

MOST_QUERIES, MOST_KEYS = 256, 800
"""What the scratch buffer holds."""
_WIDE = 4
_BLOCK, _KEYS, _SUMS = _WIDE * LANES, 2 * LANES, ROWS * OUTPUTS  # Queries and keys come in multiples of the first two.
_MOVE = 3 * LANES  # The first token, row and column; each token's lane in that row; each lane's token.
_BLOCKED = -1e9


class _Plan(NamedTuple):
    """The start of a layout."""

    period: int
    lead: int
    windows: int
    kinds: int
    heads: int
    queries: int
    keys: int
    places: int
    """Where each query's row and column are listed, as floats."""


def arranged_shape(shape: Sequence[int]) -> tuple[int, ...]:
    kinds, heads, queries, keys = shape
    return kinds, heads, -(-queries // _BLOCK), -(-keys // _KEYS) * _KEYS, _BLOCK


def arrange(bias: Floats) -> Floats:
    """Keys down and blocks of queries across. The keys that pad a window are blocked."""
    kinds, heads, blocks, keys, _ = arranged_shape(bias.shape)
    padded = np.full((kinds, heads, blocks * _BLOCK, keys), _BLOCKED, np.float32)
    padded[:, :, : bias.shape[2], : bias.shape[3]] = bias
    return padded.reshape(kinds, heads, blocks, _BLOCK, keys).swapaxes(3, 4).copy()


def disarrange(blocks: Floats, shape: Sequence[int]) -> Floats:
    return blocks.swapaxes(3, 4).reshape(*shape[:2], -1, blocks.shape[3])[:, :, : shape[2], : shape[3]]


def _moves(offsets: NDArray[np.int64]) -> Iterator[NDArray[np.int32]]:
    """For each register of tokens, one move for each run of 16 columns that holds some of them."""
    for first in range(0, len(offsets), LANES):
        rows, columns = offsets[first : first + LANES].T
        left = np.arange(len(rows))
        while left.size:
            row, column = rows[left[0]], columns[left[0]]
            taken = left[(rows[left] == row) & (columns[left] < column + LANES)]
            move, lanes = np.full(_MOVE, -1, np.int32), columns[taken] - column
            move[:3], move[LANES + taken], move[2 * LANES + lanes] = (first, row, column), lanes, taken
            yield move
            left = np.setdiff1d(left, taken)


@functools.cache
def layout(windows: Windows, kinds: int, heads: int) -> Floats:
    """The plan; where the moves of each window's queries, and then of its keys, start; the moves; the places."""
    queries, keys = windows.offsets(), windows.offsets(keys=True)
    _, _, blocks, padded_keys, _ = arranged_shape((kinds, heads, queries.shape[1], keys.shape[1]))
    moves = [np.concatenate(list(_moves(offsets))) for both in zip(queries, keys, strict=True) for offsets in both]
    starts = np.cumsum([len(_Plan._fields) + len(moves) + 1, *map(len, moves)])
    plan = _Plan(windows.period, windows.lead, len(queries), kinds, heads, blocks * _BLOCK, padded_keys, starts[-1])
    places = np.pad(queries.swapaxes(1, 2), ((0, 0), (0, 0), (0, plan.queries - queries.shape[1]))).astype(np.float32)
    return np.concatenate([plan, starts, *moves, places.view(np.int32).ravel()]).astype(np.int32).view(np.float32)


class _Task(NamedTuple):
    """One head of one window."""

    channel: int
    top: int
    left: int
    starts: Address
    bias: int
    places: Address
    wraps: bool


@routine
def _plan(table: Address) -> _Plan:
    return _Plan(
        *(integer(table), integer(table + 1), integer(table + 2), integer(table + 3)),
        *(integer(table + 4), integer(table + 5), integer(table + 6), integer(table + 7)),
    )


@routine
def _task(number: int, table: Address, plan: _Plan, x: Map) -> _Task:
    """The head changes slowest, so that its bias stays in cache."""
    across, down = x.width // plan.period, x.height // plan.period
    cell, window = number // plan.windows, number % plan.windows
    head, top, left = cell // (across * down), cell // across % down * plan.period, cell % across * plan.period
    return _Task(
        head * (x.channels // plan.heads),
        top + plan.lead,
        left + plan.lead,
        table + (8 + 2 * window),
        (window % plan.kinds * plan.heads + head) * plan.queries * plan.keys,
        table + (plan.places + 2 * window * plan.queries),
        plan.lead > 0 and (top + plan.period == x.height or left + plan.period == x.width),
    )


@routine
def _copy(
    rows: Address, pitch: int, x: Map, first: int, depth: int, table: Address, task: _Task, keys: int, way: int
) -> None:
    """Add a window's tokens to `rows` (way 0), or write (1) or add (2) the rows to the map."""
    for start in range(integer(task.starts + keys), integer(task.starts + (keys + 1)), _MOVE):
        move = table + start
        tokens, y, column = rows + integer(move), task.top + integer(move + 1), task.left + integer(move + 2)
        indices = load(move + (2 * LANES if way else LANES))
        for turn in range(2 if task.wraps else 1):
            address, low, high = locate(x, first, y % x.height if task.wraps else y, column - turn * x.width, 0)
            for d in range(depth):
                spot, source = tokens + d * pitch, address + d * x.plane
                prefetch(source + 3 * LANES, 1, 0)
                if way == 0:
                    store(spot, load(spot) + pick(read(source, low, high, 0), indices))
                elif way == 1:
                    store_lanes(source, low, high, pick(load(spot), indices), indices)
                else:
                    store_lanes(source, low, high, pick(load(spot), indices) + read(source, low, high, 0), indices)


def _multiplier(paired: int) -> Any:
    @routine
    def multiply(out: Any, a: Any, b: Any, outputs: int, inputs: int) -> None:
        """out[m] = the sum over k of a[m, k] * b[k], for rows of one block. Each is an address and its steps."""
        for m in range(0, outputs, OUTPUTS):
            for lane in range(0, _BLOCK, ROWS * LANES):
                sums, left, right = full(_SUMS, 0.0), a[0] + m * a[1], b[0] + lane
                for _ in range(inputs):
                    sums = outer(sums, load(right, ROWS, LANES), broadcast(left, OUTPUTS, a[1]), paired)
                    left += a[2]
                    right += b[1]
                store(out[0] + (m * out[1] + lane), sums, LANES, OUTPUTS, out[1])

    return multiply


_multiply_singles, _multiply_pairs = _multiplier(0), _multiplier(1)


@routine
def _side(task: _Task, x: Map, rows: Vector, columns: Vector) -> Vector:
    """Which of the four parts around the wrap-around a token lies in."""
    return where_less(rows, x.height - task.top, 0.0, 1.0) + where_less(columns, x.width - task.left, 0.0, 2.0)


@routine
def _exponentiate(logits: Address, bias: Address, scale: float, plan: _Plan, task: _Task, x: Map, block: int) -> Vector:
    """Turn a block's products into the softmax's numerators, and return the inverse of their sums."""
    rows, columns, peak, sums = task.places, task.places + plan.queries, full(_WIDE, _BLOCKED), full(_WIDE, 0.0)
    own = _side(task, x, load(rows + block, _WIDE, LANES), load(columns + block, _WIDE, LANES))
    for j in range(plan.keys):
        spot = logits + j * _BLOCK
        value = load(spot, _WIDE, LANES) * scale + load(bias + (block * plan.keys + j * _BLOCK), _WIDE, LANES)
        if task.wraps:
            apart = own - _side(task, x, broadcast(rows + j), broadcast(columns + j))
            value += apart * apart * _BLOCKED
        peak = where_less(peak, value, value, peak)
        store(spot, value, LANES)
    for j in range(0, plan.keys * _BLOCK, _BLOCK):
        value = exp(load(logits + j, _WIDE, LANES) - peak)
        sums += value
        store(logits + j, value, LANES)
    return 1.0 / sums


@routine
def _pair_rows(rows: Address, pitch: int, count: int, apart: int, words: int) -> None:
    """Join each row with the one `apart` below it, into half as many rows."""
    for row in range(count // 2):
        source = rows + (row + row // apart * apart) * pitch
        for word in range(0, words, _KEYS):
            low, high = load(source + word, 2, LANES), load(source + (apart * pitch + word), 2, LANES)
            store(rows + (row * pitch + word), pair(low, high, 1), LANES)


@functools.cache
def forward(paired: int) -> Kernel:
    """The region's share of the rows stands for the same share of the tasks."""

    def attend(job: int) -> None:
        out, queries, pairs, bias, table = arguments(job, "mmmpp")
        y0, y1, _, _ = region(job)
        multiply, plan = _multiply_pairs if paired else _multiply_singles, _plan(table)
        depth = out.channels // plan.heads
        deep, q_pitch, k_pitch = (depth + 7) // 8 * 8, plan.queries + LANES, plan.keys + LANES
        logits = scratch_of(job)
        q = logits + plan.keys * _BLOCK
        k, v = q + deep * q_pitch, q + deep * (q_pitch + k_pitch)
        tasks = plan.heads * plan.windows * (out.height // plan.period) * (out.width // plan.period)
        for number in range(tasks * y0 // out.height, tasks * y1 // out.height):
            task = _task(number, table, plan, out)
            clear(q, deep * (q_pitch + 2 * k_pitch))
            _copy(q, q_pitch, queries, task.channel, depth, table, task, 0, 0)
            for half in range(2):
                _copy(v if half else k, k_pitch, pairs, half * out.channels + task.channel, depth, table, task, 1, 0)
            if paired:
                _pair_rows(q, q_pitch, deep, 1, plan.queries)
                _pair_rows(k, k_pitch, deep, 1, plan.keys)
                for d in range(depth):
                    for j in range(0, plan.keys, _KEYS):
                        row = v + d * k_pitch
                        store(row + j // 2, pair(load(row + j), load(row + (j + LANES)), 1))
            for block in range(0, plan.queries, _BLOCK):
                multiply((logits, _BLOCK), (k, 1, k_pitch), (q + block, q_pitch), plan.keys, (depth + paired) >> paired)
                inverse = _exponentiate(logits, bias + task.bias, depth**-0.5, plan, task, out, block)
                if paired:
                    _pair_rows(logits, _BLOCK, plan.keys, LANES, _BLOCK)
                multiply((q + block, q_pitch), (v, k_pitch, 1), (logits, _BLOCK), deep, plan.keys >> paired)
                for d in range(block, depth * q_pitch, q_pitch):
                    store(q + d, load(q + d, _WIDE, LANES) * inverse, LANES)
            _copy(q, q_pitch, out, task.channel, depth, table, task, 0, 1)

    return attend


@routine
def _add_over_queries(out: Address, pitch: int, weights: Address, x: Any, depth: int, keys: int) -> None:
    """out[d, j] += the sum over a block's queries of weights[j] * x[d]."""
    for j in range(0, keys, LANES):
        for d in range(depth):
            sums = full(LANES, 0.0)
            for lane in range(0, _BLOCK, LANES):
                sums += load(weights + (j * _BLOCK + lane), LANES, _BLOCK) * load(x[0] + (d * x[1] + lane))
            store(out + (d * pitch + j), load(out + (d * pitch + j)) + lane_sums(sums))


def backward(job: int) -> None:
    """Adds to the pairs' gradient, which must start at zero, and to the bias's sums, laid out as the bias is."""
    d_queries, d_pairs, gradient, queries, pairs, bias, bias_sums, table = arguments(job, "mmmmmppp")
    plan, channels = _plan(table), queries.channels
    depth, words = channels // plan.heads, plan.keys * _BLOCK
    deep, q_pitch, k_pitch, scale = (depth + 7) // 8 * 8, plan.queries + LANES, plan.keys + LANES, depth**-0.5
    weights = scratch_of(job)
    d_logits, q = weights + words, weights + 2 * words
    g, k = q + deep * q_pitch, q + 2 * deep * q_pitch
    v, d_k, d_v = k + deep * k_pitch, k + 2 * deep * k_pitch, k + 3 * deep * k_pitch
    for number in range(plan.heads * plan.windows * (queries.height // plan.period) * (queries.width // plan.period)):
        task = _task(number, table, plan, queries)
        clear(q, deep * (2 * q_pitch + 4 * k_pitch))
        for half in range(2):
            _copy(g if half else q, q_pitch, gradient if half else queries, task.channel, depth, table, task, 0, 0)
            _copy(v if half else k, k_pitch, pairs, half * channels + task.channel, depth, table, task, 1, 0)
        for block in range(0, plan.queries, _BLOCK):
            _multiply_singles((weights, _BLOCK), (k, 1, k_pitch), (q + block, q_pitch), plan.keys, depth)
            _multiply_singles((d_logits, _BLOCK), (v, 1, k_pitch), (g + block, q_pitch), plan.keys, depth)
            inverse, mean = (
                _exponentiate(weights, bias + task.bias, scale, plan, task, queries, block),
                full(_WIDE, 0.0),
            )
            for j in range(0, words, _BLOCK):
                p = load(weights + j, _WIDE, LANES) * inverse
                mean += p * load(d_logits + j, _WIDE, LANES)
                store(weights + j, p, LANES)
            for j in range(0, words, _BLOCK):
                change = load(weights + j, _WIDE, LANES) * (load(d_logits + j, _WIDE, LANES) - mean)
                sums = bias_sums + (task.bias + block * plan.keys + j)
                store(sums, load(sums, _WIDE, LANES) + change, LANES)
                store(d_logits + j, change * scale, LANES)
            _add_over_queries(d_v, k_pitch, weights, (g + block, q_pitch), depth, plan.keys)
            _add_over_queries(d_k, k_pitch, d_logits, (q + block, q_pitch), depth, plan.keys)
            _multiply_singles((q + block, q_pitch), (k, k_pitch, 1), (d_logits, _BLOCK), deep, plan.keys)
        _copy(q, q_pitch, d_queries, task.channel, depth, table, task, 0, 1)
        for half in range(2):
            _copy(d_v if half else d_k, k_pitch, d_pairs, half * channels + task.channel, depth, table, task, 1, 2)
