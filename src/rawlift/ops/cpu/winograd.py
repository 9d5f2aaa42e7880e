"""3 x 3 convolutions in two thirds of the products, for inference in bfloat16.

Winograd's F(2, 3) (Lavin and Gray, 2016) makes two rows from four mixtures of input rows. It is applied down
the columns only, where mixing is arithmetic between registers.
"""

import numpy as np
from numpy.typing import NDArray

from rawlift.ops.cpu.compiler import routine
from rawlift.ops.cpu.jobs import Map, arguments, at, region, scratch_of
from rawlift.ops.cpu.rows import BAND, IN_PAIRS, PITCH, SPAN, as_pairs, store_pairs, view
from rawlift.ops.cpu.simd import (
    LANES,
    OUTPUTS,
    Address,
    Vector,
    afresh,
    broadcast,
    full,
    load,
    load_rows,
    outer,
    pair,
    prefetch,
    run_of,
    store,
    unpair,
)

_SUMS, _PIECE = 2 * OUTPUTS, (BAND + 2) * PITCH
_MIXTURES = np.array([[0.5, 0.5, 0.5], [0.5, -0.5, 0.5], [1, 0, 0], [0, 0, 1]], np.float32)

Patch = tuple[int, int, int, int]
"""Top, height, left and width."""
Place = tuple[int, int, int]
"""Channel, row and column."""


def arrange(weight: NDArray[np.float32]) -> NDArray[np.float32]:
    """As (block of outputs, mixture, pair of inputs, column, output)."""
    mixed = np.einsum("my,oiyx->moix", _MIXTURES, weight).reshape(4, -1, OUTPUTS, weight.shape[1] // 2, 2, 3)
    return as_pairs(mixed.transpose(1, 0, 3, 5, 2, 4))


@routine
def _mix(target: Address, leap: int, low: Vector, high: Vector) -> None:
    """Four rows of two channels."""
    a, b, c, d = run_of(low, 0, 4), run_of(low, 1, 4), run_of(low, 2, 4), run_of(low, 3, 4)
    e, f, g, h = run_of(high, 0, 4), run_of(high, 1, 4), run_of(high, 2, 4), run_of(high, 3, 4)
    store(target, pair(b + c, f + g, 1))
    store(target + leap, pair(c - b, g - f, 1))
    store(target + 2 * leap, pair(a - c, e - g, 1))
    store(target + 3 * leap, pair(d - b, h - f, 1))


@routine
def _pack(target: Address, line: int, x: Map, patch: Patch, paired: bool, repeat: int, piece: Address) -> None:
    """For each two rows of outputs, a line for each mixture."""
    top, height, left, width = patch
    for plane in range(x.channels >> (not paired)):
        first = plane if paired else 2 * plane
        even, lines = view(piece, x, first, top - 1, height + 2, left - 1, width + LANES, repeat)
        odd = even
        if not paired:
            odd, _ = view(piece + _PIECE, x, first + 1, top - 1, height + 2, left - 1, width + LANES, repeat)
        for row in range(0, height, 2):
            for column in range(0, width + LANES, LANES):
                spot, rows = target + (2 * row * line + plane * PITCH + column), load_rows(even + column, lines, row, 4)
                if paired:
                    both = unpair(rows)
                    _mix(spot, line, run_of(both, 0, 2), run_of(both, 1, 2))
                else:
                    _mix(spot, line, rows, load_rows(odd + column, lines, row, 4))


@routine
def _multiply(sums: Vector, source: Address, down: int, weights: Address, depth: int) -> Vector:
    for _ in range(depth):
        for dx in range(3):
            sums = outer(sums, load(source + dx, 2, down), broadcast(weights, OUTPUTS), 1)
            weights += OUTPUTS
        source += PITCH
    return sums


@routine
def _apart(x: Map, y: int, rows: int) -> int:
    return (((y + rows) & x.wrap) - (y & x.wrap)) * x.row


@routine
def _fetch(x: Map, first: int, y: int, column: int) -> None:
    if x.wrap >= 0 and first < x.channels:
        prefetch(afresh(at(x, first, y, column)), OUTPUTS, x.plane)


@routine
def _put(out: Map, base: Map, place: Place, skip: int, sums: Vector, outlet: int, spill: Address) -> None:
    """A row, and the one `skip` below it."""
    first, y, column = place
    if outlet & IN_PAIRS:
        store_pairs(at(out, first // 2, y, column), _apart(out, y, skip), out.plane, sums, OUTPUTS, outlet, spill)
        return
    if base.channels:
        sums += load(afresh(at(base, first, y, column)), 2, _apart(base, y, skip), OUTPUTS, base.plane)
    store(afresh(at(out, first, y, column)), sums, _apart(out, y, skip), OUTPUTS, out.plane)


def forward(job: int) -> None:
    """The arguments are those of `conv.forward`. There is no GELU on the way in, and the outputs fill their blocks."""
    out, x, base, _, panels, bias, _, repeat, inlet, _, outlet = arguments(job, "mmmmppiiipi")
    y0, y1, x0, x1 = region(job)
    depth, outputs = x.channels >> (inlet != IN_PAIRS), out.channels << (outlet & IN_PAIRS > 0)
    piece = scratch_of(job)
    kept = piece + 2 * _PIECE
    operands, line = kept + _SUMS * LANES, depth * PITCH + LANES
    for top in range(y0, y1, BAND):
        for left in range(x0, x1, SPAN):
            height, width = min(BAND, y1 - top), min(SPAN, x1 - left)
            _pack(operands, line, x, (top, height, left, width), inlet == IN_PAIRS, repeat, piece)
            for row in range(0, height, 4):
                skip = 2 if row + 2 < height else 0  # Two pairs of rows are made at once, and a lone one twice.
                for column in range(0, width, LANES):
                    weights, ahead = panels, left + column + (x1 - x0)
                    for first in range(0, outputs, OUTPUTS):
                        sums = full(_SUMS, broadcast(bias + first, OUTPUTS))
                        for mixture in range(4):  # The upper row is m0 + m1 + m2, and the lower one m0 - m1 + m3.
                            y = top + row + mixture
                            _fetch(out, first, y, ahead)
                            _fetch(base, first, y, ahead)
                            _fetch(x, first, y + 1, ahead + LANES)
                            if not row and mixture < 2:
                                _fetch(x, first, y - 1, ahead + LANES)
                            source = afresh(operands + ((2 * row + mixture) * line + column))
                            sums = _multiply(sums, source, 2 * skip * line, weights, depth)
                            weights += 3 * OUTPUTS * depth
                            if mixture == 0:
                                store(kept, sums, LANES)
                                sums = full(_SUMS, 0.0)
                            elif mixture == 1:
                                shared = load(kept, _SUMS, LANES)
                                store(kept, shared - sums, LANES)
                                sums += shared
                            else:
                                _put(out, base, (first, y - 2, left + column), skip, sums, outlet, piece)
                                sums = load(kept, _SUMS, LANES)
