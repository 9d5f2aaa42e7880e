"""Row and column attention in 8 x 8 windows.

Eight registers hold two windows of one channel, and attention along columns is then plain arithmetic between
registers. Attention along rows is the same after a transpose. A shifted window that overhangs the map is
simply a smaller window, so nothing is rolled. Maps must not wrap.
"""

import functools

from rawlift.ops.cpu.compiler import Kernel, routine, subroutine
from rawlift.ops.cpu.jobs import Map, arguments, at, region, scratch_of
from rawlift.ops.cpu.rows import locate, read, softmax
from rawlift.ops.cpu.simd import (
    HAS_BFLOAT16,
    LANES,
    Address,
    Vector,
    broadcast,
    full,
    load,
    outer,
    pair,
    rejoin,
    run_of,
    store,
    store_lanes,
    total,
    transpose,
    unpair,
)

WINDOW = 8
_BLOCK = WINDOW * LANES
_SQUARE = WINDOW * _BLOCK
_PAIRS = int(HAS_BFLOAT16)

Place = tuple[int, int, int]
"""The top and left of two windows, and 1 to attend along rows or 0 along columns."""


@routine
def _inside(x: Map, place: Place) -> bool:
    return 0 <= place[0] <= x.height - WINDOW and 0 <= place[1] <= x.width - LANES


@subroutine
def _gather(target: Address, x: Map, first: int, depth: int, place: Place) -> None:
    """Copy some channels of two windows, with zeros outside the map."""
    top, left, turned = place
    inside = _inside(x, place)
    if not inside:
        for row in range(WINDOW):
            address, low, high = locate(x, first, top + row, left, 0)
            for d in range(depth):
                store(target + (d * _BLOCK + row * LANES), read(address + d * x.plane, low, high, 0))
    source, row, plane = (at(x, first, top, left), x.row, x.plane) if inside else (target, LANES, _BLOCK)
    for d in range(depth):
        block = load(source + d * plane, WINDOW, row)
        store(target + d * _BLOCK, transpose(block) if turned else block, LANES)


@routine
def _put(out: Map, channel: int, place: Place, block: Vector, add: int, spill: Address) -> None:
    top, left, _ = place
    if _inside(out, place):
        target = at(out, channel, top, left)
        store(target, block + load(target, WINDOW, out.row) if add else block, out.row)
        return
    store(spill, block, LANES)
    for row in range(max(-top, 0), min(WINDOW, out.height - top)):
        target, value = at(out, channel, top + row, left), load(spill + row * LANES)
        if add:
            value += read(target, -left, out.width - left, 0)
        store_lanes(target, -left, out.width - left, value)


@subroutine
def _mix(out: Map, first: int, depth: int, place: Place, weights: Address, flipped: int, values: Address) -> None:
    """Write weights @ values for the first direction and add it for the second. `values` is used up."""
    down, across = (LANES, _BLOCK) if flipped else (_BLOCK, LANES)
    for d in range(depth):
        block, source = full(WINDOW, 0.0), values + d * _BLOCK
        for j in range(WINDOW):
            block += load(weights + j * across, WINDOW, down) * load(source + j * LANES)
        _put(out, first + d, place, transpose(block) if place[2] else block, place[2], source)


@subroutine
def _mix_pairs(
    out: Map, first: int, depth: int, place: Place, weights: Address, values: Address, kept: Address
) -> None:
    """The same in pairs. The rows come first, and their result waits in `kept`."""
    for i in range(0, _SQUARE, _BLOCK):
        even, odd = load(weights + i, 4, 2 * LANES), load(weights + (i + LANES), 4, 2 * LANES)
        store(weights + i, pair(even, odd, 1), 2 * LANES)
    for d in range(depth):
        source, spot = values + d * _BLOCK, kept + d * _BLOCK
        sums = full(16, 0.0) if place[2] else unpair(load(spot, WINDOW, LANES))
        for j in range(0, _BLOCK, 2 * LANES):
            sums = outer(
                sums, load(weights + j, WINDOW, _BLOCK), rejoin(load(source + j), load(source + (j + LANES))), 1
            )
        block = pair(run_of(sums, 0, 2), run_of(sums, 1, 2), 1)
        if place[2]:
            store(spot, transpose(block), LANES)
        else:
            _put(out, first + d, place, block, 0, spot)


@routine
def _products(a: Address, b: Address, depth: int, paired: int) -> Vector:
    """The dot products of two positions of a with all eight of b."""
    sums = full(16, 0.0)
    for d in range(depth):
        keys, queries = load(b + d * _BLOCK, WINDOW, LANES), load(a + d * _BLOCK, 2, LANES)
        sums = outer(sums, keys, queries, _PAIRS) if paired else outer(sums, keys, queries, 0)
    return sums


@subroutine
def _attend(
    weights: Address, q: Address, k: Address, depth: int, bias: Address, x: Map, place: Place, paired: int
) -> None:
    """Fill 8 x 8 registers with the softmax of each query over its keys."""
    top, left, turned = place
    for row in range(WINDOW):
        store(weights + row * LANES, full(1, 0.0))
    for row in range(WINDOW):
        store_lanes(weights + row * LANES, -left, x.width - left if 0 <= top + row < x.height else -left, full(1, 1.0))
    mask = (load(weights, WINDOW, LANES) - 1.0) * 1e9
    if turned:
        mask = transpose(mask)
    store(weights + _SQUARE, mask, LANES)
    for i in range(0, WINDOW, 2):
        store(weights + i * _BLOCK, _products(q + i * LANES, k, depth, paired), LANES)
    scale = (depth << paired) ** -0.5
    for i in range(WINDOW):
        logits = load(weights + i * _BLOCK, WINDOW, LANES) * scale + broadcast(bias + i * WINDOW, WINDOW)
        store(weights + i * _BLOCK, softmax(logits + load(weights + _SQUARE, WINDOW, LANES)), LANES)


@functools.cache
def forward(paired: int) -> Kernel:
    """The bias is (2, heads, 8, 8), columns first. The region's left edge must be a window's.

    If `paired`, all the maps are in pairs.
    """

    def attention(job: int) -> None:
        out, queries, pairs, bias, heads, shift = arguments(job, "mmmpii")
        y0, y1, x0, x1 = region(job)
        depth = out.channels // heads
        weights = scratch_of(job)
        a = weights + (_SQUARE + _BLOCK)
        b = a + depth * _BLOCK
        for top in range(y0 - (y0 + shift) % WINDOW, y1, WINDOW):
            for left in range(x0, x1, LANES):
                for head in range(heads):
                    for turn in range(2):
                        place, first = (top, left, turn ^ paired), head * depth
                        _gather(a, queries, first, depth, place)
                        _gather(b, pairs, first, depth, place)
                        _attend(weights, a, b, depth, bias + (place[2] * heads + head) * WINDOW**2, out, place, paired)
                        _gather(a, pairs, out.channels + first, depth, place)
                        if paired:
                            _mix_pairs(out, first, depth, place, weights, a, b + depth * _BLOCK)
                        else:
                            _mix(out, first, depth, place, weights, 0, a)

    return attention


def backward(job: int) -> None:
    """Also adds to the bias's sums, laid out as (2, heads, 8, 8, 16)."""
    d_queries, d_pairs, gradient, queries, pairs, bias, bias_sums, heads, shift = arguments(job, "mmmmmppii")
    y0, y1, x0, x1 = region(job)
    channels = queries.channels
    depth = channels // heads
    scale = depth**-0.5
    weights = scratch_of(job)
    d_logits = weights + (_SQUARE + _BLOCK)
    q = d_logits + _SQUARE
    k, v, g = q + depth * _BLOCK, q + 2 * depth * _BLOCK, q + 3 * depth * _BLOCK
    for top in range(y0 - (y0 + shift) % WINDOW, y1, WINDOW):
        for left in range(x0, x1, LANES):
            for head in range(heads):
                for turned in range(2):
                    place, first, table = (top, left, turned), head * depth, (turned * heads + head) * WINDOW * WINDOW
                    _gather(q, queries, first, depth, place)
                    _gather(k, pairs, first, depth, place)
                    _attend(weights, q, k, depth, bias + table, queries, place, 0)
                    _gather(v, pairs, channels + first, depth, place)
                    _gather(g, gradient, first, depth, place)
                    for i in range(0, WINDOW, 2):
                        store(d_logits + i * _BLOCK, _products(g + i * LANES, v, depth, 0), LANES)
                    for i in range(0, _SQUARE, _BLOCK):
                        p, d_p = load(weights + i, WINDOW, LANES), load(d_logits + i, WINDOW, LANES)
                        change, sums = p * (d_p - total(p * d_p)), bias_sums + (table * LANES + i)
                        store(sums, load(sums, WINDOW, LANES) + change, LANES)
                        store(d_logits + i, change * scale, LANES)
                    _mix(d_pairs, channels + first, depth, place, weights, 1, g)
                    _mix(d_queries, first, depth, place, d_logits, 0, k)
                    _mix(d_pairs, first, depth, place, d_logits, 1, q)
