"""Dense convolutions and linear layers, as matrix products over pixels that lie across the lanes."""

import functools
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rawlift.ops.cpu.compiler import Kernel, entry, routine
from rawlift.ops.cpu.jobs import Map, arguments, at, region, scratch_of
from rawlift.ops.cpu.rows import (
    BAND,
    GELU,
    GELU_SLOPE,
    IN_PAIRS,
    SPAN,
    WITH_GELU,
    WITH_RELU,
    Curve,
    clamp,
    clear,
    locate,
    nearest,
    read,
    step,
    store_pairs,
)
from rawlift.ops.cpu.simd import (
    BYTES,
    HAS_AVX512,
    LANES,
    OUTPUTS,
    ROWS,
    Address,
    afresh,
    broadcast,
    from_integers,
    full,
    join_bytes,
    lane_sums,
    load,
    outer,
    pair,
    prefetch,
    store,
    total,
    where_less,
)

SIDE = 4 if HAS_AVX512 else 2
"""The sums of a weight's gradient that stay in registers: this many input channels by as many output channels."""
_SUMS, _SQUARE = ROWS * OUTPUTS, SIDE * SIDE
_PATCH, _GROUP = 32, 4 if HAS_AVX512 else 1


@routine
def _fetch(x: Map, first: int, y: int, column: int) -> None:
    """Prefetch a block of channels of a map that is kept between stages."""
    if x.wrap >= 0 and first < x.channels:
        start = afresh(at(x, first, y, column + (LANES - 1)))
        for row in range(ROWS):
            prefetch(afresh(start + row * x.row), OUTPUTS, x.plane)


@entry()
def _arrange(weight: NDArray[np.uint32], panels: NDArray[np.uint32], paired: bool) -> None:
    for out in range(weight.shape[0]):
        for y in range(weight.shape[2]):
            for x in range(weight.shape[3]):
                for channel in range(weight.shape[1]):
                    bits = weight[out, channel, y, x]
                    if paired:
                        bits = (bits + 0x8000) >> 16 << 16 * (channel & 1)
                    panels[out // OUTPUTS, x, y, channel >> paired, out % OUTPUTS] |= bits


def arrange(weight: NDArray[np.float32], paired: bool) -> NDArray[np.float32]:
    """Lay (out, in, k, k) weights out in the order in which the kernel reads them."""
    outputs, inputs, size, _ = weight.shape
    panels = np.zeros((-(-outputs // OUTPUTS), size, size, (inputs + paired) >> paired, OUTPUTS), np.uint32)
    _arrange(np.ascontiguousarray(weight).view(np.uint32), panels, paired)
    return panels.view(np.float32)


def arrange_bytes(integers: NDArray[np.float32]) -> NDArray[np.float32]:
    outputs, inputs, size, _ = integers.shape
    padded = np.pad(integers.astype(np.int8), ((0, -outputs % OUTPUTS), (0, -inputs % 4), (0, 0), (0, 0)))
    blocks = padded.reshape(-1, OUTPUTS, padded.shape[1] // 4, 4, size, size).transpose(0, 5, 4, 2, 1, 3)
    return np.ascontiguousarray(blocks).view(np.float32)


@routine
def _pack_bytes(
    target: Address, leap: int, place: Any, x: Map, gelu: int, curve: Curve, grid: Address, spill: Address
) -> None:
    """Round the channels at a located place to the input's grid, four to a register."""
    inverse, zero, top = broadcast(grid), broadcast(grid + 1), broadcast(grid + 2)
    for first in range(0, x.channels, 4):
        source, spot = afresh(place[0] + first * x.plane), target + first // 4 * leap
        if place[1] <= 0 and place[2] >= LANES and first + 4 <= x.channels:
            four = load(source, 4, x.plane)
        else:
            for i in range(4):
                store(spill + i * LANES, read(source + min(i, x.channels - 1 - first) * x.plane, place[1], place[2], 0))
            four = load(spill, 4, LANES)
        if gelu:
            four *= step(four, curve)
        store(spot, join_bytes(clamp(four * inverse + zero, 0.0, top)))


def _packer(paired: int) -> Any:
    @routine
    def pack(
        target: Address, leap: int, low: Any, high: Any, stride: int, count: int, repeat: int, gelu: int, curve: Curve
    ) -> None:
        """Turn `count` registers from each of two located sources into operands of the product."""
        done = 0
        if max(low[1], high[1]) <= 0 and min(low[2], high[2]) >= LANES:  # Several at once hide GELU's latency.
            done = count - count % _GROUP
            for i in range(0, done, _GROUP):
                some = load(afresh(low[0] + i * stride), _GROUP, stride)
                others = load(afresh(high[0] + i * stride), _GROUP, stride) if paired else some
                if gelu:
                    some, others = some * step(some, curve), others * step(others, curve)
                store(afresh(target + i * leap), pair(some, others, paired), leap)
        for i in range(done, count):
            a = read(low[0] + i * stride, low[1], low[2], repeat)
            b = read(high[0] + i * stride, high[1], high[2], repeat) if paired else a
            if gelu:
                a, b = a * step(a, curve), b * step(b, curve)
            store(target + i * leap, pair(a, b, paired))

    return pack


# Globals, because Numba cannot cache a kernel whose closure holds a routine.
_pack_singles, _pack_pairs = _packer(0), _packer(1)


@functools.cache
def forward(paired: int) -> Kernel:
    """out = (relu?(conv(gelu?(x)) + bias) + base) * gelu'(before), where base and before may be absent.

    With bfloat16, x may come in pairs, and out, which then has no base, may go into pairs, after a GELU if asked.

    With BYTES, x and the sum are rounded. `grid` holds the input's inverse step and zero point, the top level, the
    output's step and zero point, and for each output the levels per unit of the sum. The bias then counts levels.
    """
    curve, slope = GELU[bool(paired)], GELU_SLOPE[bool(paired)]
    in_bytes = paired == BYTES

    def conv(job: int) -> None:
        out, x, base, before, panels, bias, size, repeat, inlet, grid, outlet = arguments(job, "mmmmppiiipi")
        y0, y1, x0, x1 = region(job)
        pack = _pack_pairs if paired else _pack_singles
        spill = scratch_of(job)
        operands = spill + _SUMS * LANES
        gelu, ready, halved = (
            inlet & WITH_GELU,
            paired == 1 and inlet == IN_PAIRS,
            paired == 1 and outlet & IN_PAIRS > 0,
        )
        inputs, outputs = x.channels << ready, out.channels << halved
        reach, depth, whole = size // 2, (inputs + (1 << paired) - 1) >> paired, inputs >> paired
        rows, columns = (BAND, SPAN) if reach else (2, LANES)
        in_place = ready and not reach
        pitch = min(columns, (x1 - x0 + LANES - 1) // LANES * LANES) + (LANES if reach else 0)
        line, ahead = depth * pitch, x1 - x0
        for top in range(y0, y1, rows):
            for left in range(x0, x1, columns):
                height, width = min(rows, y1 - top), min(columns, x1 - left)
                for row in range(0 if in_place else height + 2 * reach):
                    for column in range(0, width + 2 * reach, LANES):
                        even = locate(x, 0, top + row - reach, left + column - reach, repeat)
                        odd = (even[0] + x.plane, even[1], even[2])
                        target = operands + (row * line + column)
                        if in_bytes:
                            _pack_bytes(target, pitch, even, x, gelu, curve, grid, spill)
                            continue
                        if ready:
                            _pack_singles(target, pitch, even, even, x.plane, depth, repeat, 0, curve)
                            continue
                        pack(target, pitch, even, odd, x.plane << paired, whole, repeat, gelu, curve)
                        if whole < depth:  # The odd channel is paired with itself, against a weight of zero.
                            last = (even[0] + (x.channels - 1) * x.plane, even[1], even[2])
                            pack(target + whole * pitch, pitch, last, last, x.plane, depth - whole, repeat, gelu, curve)
                for row in range(0, height, ROWS):
                    for column in range(0, width, LANES):
                        y, weights = top + row, panels
                        start, down, leap = operands + (row * line + column), line, pitch
                        if in_place:
                            start, down, leap = at(x, 0, y, left), x.row, x.plane
                        for first in range(0, outputs, OUTPUTS):
                            sums = full(_SUMS, 0.0) if in_bytes else full(_SUMS, broadcast(bias + first, OUTPUTS))
                            target = afresh(at(out, first >> halved, y, left + column))
                            _fetch(out, first, y, left + column + ahead)
                            _fetch(base, first, y, left + column + ahead)
                            _fetch(x, first, y, left + column + ahead)
                            for tap in range(size):
                                source = afresh(start + tap)
                                for _ in range(size * depth):
                                    sums = outer(sums, load(source, ROWS, down), broadcast(weights, OUTPUTS), paired)
                                    source += leap
                                    weights += OUTPUTS
                            if in_bytes:
                                sums = from_integers(sums) * full(_SUMS, broadcast(grid + (5 + first), OUTPUTS))
                                sums = clamp(
                                    sums + full(_SUMS, broadcast(bias + first, OUTPUTS)), 0.0, broadcast(grid + 2)
                                )
                                sums = (nearest(sums) - broadcast(grid + 4)) * broadcast(grid + 3)
                            under = afresh(at(base, first, y, left + column))
                            if outlet & WITH_RELU:
                                sums = where_less(sums, 0.0, 0.0, sums)
                            if halved:
                                store_pairs(target, out.row, out.plane, sums, outputs - first, outlet, spill)
                                continue
                            if first + OUTPUTS <= out.channels and not before.channels:
                                if base.channels:
                                    sums += load(under, ROWS, base.row, OUTPUTS, base.plane)
                                store(target, sums, out.row, OUTPUTS, out.plane)
                                continue
                            store(spill, sums, LANES)
                            for i in range(min(OUTPUTS, out.channels - first)):
                                value = load(spill + i * ROWS * LANES, ROWS, LANES)
                                if base.channels:
                                    value += load(afresh(under + i * base.plane), ROWS, base.row)
                                if before.channels:
                                    inputs = afresh(at(before, first + i, y, left + column))
                                    value *= step(load(inputs, ROWS, before.row), slope)
                                store(afresh(target + i * out.plane), value, out.row)

    return conv


@functools.cache
def weight_gradient(paired: int) -> Kernel:
    """Add to sums laid out as (out / SIDE, in / SIDE, k, k, 16) and to the bias's (out, 16).

    The sum runs over pixels, so here a pair is one pixel from each half of a patch.
    """
    curve = GELU[bool(paired)]

    def conv_weights(job: int) -> None:
        gradient, x, weight_sums, bias_sums, size, gelu = arguments(job, "mmppii")
        y0, y1, x0, x1 = region(job)
        pack = _pack_pairs if paired else _pack_singles
        reach = size // 2
        inputs, outputs = (x.channels + SIDE - 1) // SIDE * SIDE, (gradient.channels + SIDE - 1) // SIDE * SIDE
        pitch = _PATCH + (LANES if reach else 0)
        x_plane, g_plane = ((_PATCH >> paired) + 2 * reach) * pitch + LANES, (_PATCH >> paired) * _PATCH + LANES
        xs = scratch_of(job)
        gs = xs + inputs * x_plane
        clear(xs + x.channels * x_plane, (inputs - x.channels) * x_plane)
        clear(gs + gradient.channels * g_plane, (outputs - gradient.channels) * g_plane)
        for top in range(y0, y1, _PATCH):
            for left in range(x0, x1, _PATCH):
                height, width = min(_PATCH, y1 - top), min(_PATCH, x1 - left)
                rows = height >> paired
                for row in range(rows + 2 * reach):
                    for column in range(0, width + 2 * reach, LANES):
                        low = locate(x, 0, top + row - reach, left + column - reach, 0)
                        high = locate(x, 0, top + rows + row - reach, left + column - reach, 0)
                        pack(xs + (row * pitch + column), x_plane, low, high, x.plane, x.channels, 0, gelu, curve)
                for row in range(rows):
                    for column in range(0, width, LANES):
                        low = locate(gradient, 0, top + row, left + column, 0)
                        high = locate(gradient, 0, top + rows + row, left + column, 0)
                        target = gs + (row * _PATCH + column)
                        pack(target, g_plane, low, high, gradient.plane, gradient.channels, 0, 0, curve)
                for y in range(top, top + height, 2):
                    for column in range(left, left + width, LANES):
                        for out in range(gradient.channels):
                            target = bias_sums + out * LANES
                            store(target, load(target) + total(load(at(gradient, out, y, column), 2, gradient.row)))
                target = weight_sums
                for out in range(0, outputs, SIDE):
                    for channel in range(0, inputs, SIDE):
                        for dy in range(size):
                            for dx in range(size):
                                sums = full(_SQUARE, 0.0)
                                for column in range(0, width, LANES):
                                    a = xs + (channel * x_plane + dy * pitch + dx + column)
                                    b = gs + (out * g_plane + column)
                                    for _ in range(rows):
                                        sums = outer(sums, load(a, SIDE, x_plane), load(b, SIDE, g_plane), paired)
                                        a += pitch
                                        b += _PATCH
                                store(target, load(target) + lane_sums(sums))
                                target += LANES

    return conv_weights
