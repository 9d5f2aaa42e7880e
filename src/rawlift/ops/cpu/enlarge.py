"""Enlarging by weights over each pixel's 3 x 3 low-resolution neighbours: learned ones in LAU, or bilinear ones."""

import functools

import numpy as np
from numpy.typing import NDArray

from rawlift.ops.cpu.compiler import Kernel, routine
from rawlift.ops.cpu.jobs import Map, arguments, at, region, scratch_of
from rawlift.ops.cpu.rows import BAND, PITCH, SPAN, add_piece, clear, fetch_ahead, softmax, view
from rawlift.ops.cpu.simd import LANES, Address, full, load, load_rows, spread, store, total, unspread

_CELL = 9 * LANES
_PIECE, _TABLE = (BAND + 2) * PITCH, BAND * SPAN * 9


def bilinear_weights(factor: int) -> NDArray[np.float32]:
    """(row phase, 3, 3, lane) weights of half-pixel bilinear interpolation."""
    position = (np.arange(LANES) % factor + 0.5) / factor - 0.5
    hat = np.maximum(1 - abs(position - np.arange(-1, 2)[:, None]), 0)
    return np.ascontiguousarray(np.einsum("yp,xl->pyxl", hat[:, :factor], hat), np.float32)


@routine
def _weigh(
    table: Address, logits: Map, fixed: Address, factor: int, top: int, rows: int, left: int, width: int
) -> None:
    for column in range(0, width, LANES):
        for y in range(top, top + rows):
            if logits.channels:
                store(table, softmax(load(at(logits, 0, y, left + column), 9, logits.plane)), LANES)
            else:
                store(table, load(fixed + y % factor * _CELL, 9, LANES), LANES)
            table += _CELL


@functools.cache
def forward(factor: int) -> Kernel:
    """With logits absent, the fixed weights serve. The base may be absent too."""

    def enlarge(job: int) -> None:
        out, x, logits, base, fixed = arguments(job, "mmmmp")
        y0, y1, x0, x1 = region(job)
        piece = scratch_of(job)
        table = piece + _PIECE
        for top in range(y0, y1, BAND):
            for left in range(x0, x1, SPAN):
                rows, width, first = min(BAND, y1 - top), min(SPAN, x1 - left), top // factor
                _weigh(table, logits, fixed, factor, top, rows, left, width)
                tall = (top + rows - 1) // factor - first + 3
                for channel in range(x.channels):
                    start, lines = view(
                        piece, x, channel, first - 1, tall, left // factor - 1, width // factor + LANES, 1
                    )
                    weights = table
                    for column in range(0, width // factor, LANES):
                        for y in range(first - 1, first - 1 + tall, 2):
                            fetch_ahead(x, channel, 1, y, (left + width) // factor + column + 1)
                    for column in range(0, width, LANES):
                        for y in range(top, top + rows, 2):
                            fetch_ahead(out, channel, 1, y, left + column + width)
                            fetch_ahead(base, channel, 1, y, left + column + width)
                            near = spread(load_rows(start + column // factor, lines, y // factor - first, 3), factor)
                            for row in range(2):
                                value = total(near * load(weights, 9, LANES))
                                if base.channels:
                                    value += load(at(base, channel, y + row, left + column))
                                store(at(out, channel, y + row, left + column), value)
                                weights += _CELL

    return enlarge


@functools.cache
def backward(factor: int) -> Kernel:
    """Adds to the gradient of x, which must start at zero. Takes whole bands."""

    def enlarge_backward(job: int) -> None:
        d_x, d_logits, gradient, x, logits, fixed = arguments(job, "mmmmmp")
        y0, y1, x0, x1 = region(job)
        piece = scratch_of(job)
        d_piece, table = piece + _PIECE, piece + 2 * _PIECE
        tall = BAND // factor + 2
        for top in range(y0, y1, BAND):
            for left in range(x0, x1, SPAN):
                width = min(SPAN, x1 - left)
                _weigh(table, logits, fixed, factor, top, BAND, left, width)
                clear(table + _TABLE, _TABLE)
                for channel in range(x.channels):
                    start, lines = view(
                        piece, x, channel, top // factor - 1, tall, left // factor - 1, width // factor + LANES, 1
                    )
                    clear(d_piece, tall * PITCH)
                    weights = table
                    for column in range(0, width, LANES):
                        for row in range(0, BAND, factor):
                            spot, shares = row // factor * PITCH + column // factor, full(9, 0.0)
                            near = spread(load_rows(start + column // factor, lines, row // factor, 3), factor)
                            for y in range(top + row, top + row + factor):
                                g = load(at(gradient, channel, y, left + column))
                                shares += load(weights, 9, LANES) * g
                                if logits.channels:
                                    store(weights + _TABLE, load(weights + _TABLE, 9, LANES) + near * g, LANES)
                                weights += _CELL
                            store(d_piece + spot, load(d_piece + spot, 3, PITCH) + unspread(shares, factor), PITCH)
                    add_piece(d_piece, d_x, channel, top // factor - 1, tall, left // factor - 1, width // factor + 2)
                if logits.channels:
                    weights = table
                    for column in range(left, left + width, LANES):
                        for y in range(top, top + BAND):
                            p, d_p = load(weights, 9, LANES), load(weights + _TABLE, 9, LANES)
                            store(at(d_logits, 0, y, column), p * (d_p - total(p * d_p)), d_logits.plane)
                            weights += _CELL

    return enlarge_backward
