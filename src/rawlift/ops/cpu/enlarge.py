"""Enlarging by weights over each pixel's 3 x 3 low-resolution neighbours: learned ones in LAU, or bilinear ones."""

import functools

import numpy as np
from numpy.typing import NDArray

from rawlift.ops.cpu.compiler import Kernel, routine
from rawlift.ops.cpu.jobs import Map, arguments, at, region, scratch_of
from rawlift.ops.cpu.rows import BAND, PITCH, SPAN, add_piece, clear, fetch_ahead, fetch_plane, softmax, view
from rawlift.ops.cpu.simd import (
    LANES,
    Address,
    broadcast,
    full,
    lane_numbers,
    load,
    load_rows,
    prefetch,
    spread,
    store,
    total,
    unspread,
    where_less,
)

_CELL = 9 * LANES
_PIECE, _TABLE = (BAND + 2) * PITCH, BAND * SPAN * 9


def bilinear_weights(factor: int) -> NDArray[np.float32]:
    """(row phase, 3, 3, lane) weights of half-pixel bilinear interpolation."""
    hat = tap_weights(factor)[1]
    return np.ascontiguousarray(np.einsum("yp,xl->pyxl", hat[:, :factor], hat), np.float32)


def tap_weights(factor: int) -> NDArray[np.float32]:
    """(tap, neighbour, lane) weights, along one axis, of the bilinear value at each of a 3 x 3 convolution's taps."""
    position = (np.arange(LANES) % factor + np.arange(-1, 2)[:, None, None] + 0.5) / factor - 0.5
    return np.maximum(1 - abs(position - np.arange(-1, 2)[:, None]), 0).astype(np.float32)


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
                    fetch_plane(x, channel, first - 1, tall, left // factor - 1, width // factor + LANES - 8)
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
def sum_taps(factor: int) -> Kernel:
    """A 3 x 3 convolution of an enlarged map, from the nine products of each coarse pixel for each output."""

    def enlarge_taps(job: int) -> None:
        out, x, bias, fixed = arguments(job, "mmpp")
        y0, y1, x0, x1 = region(job)
        piece = scratch_of(job)
        across = piece + 3 * _PIECE
        down = across + SPAN * 9
        along = down + BAND * _CELL
        for top in range(y0, y1, BAND):
            rows, first = min(BAND, y1 - top), top // factor
            tall = (top + rows - 1) // factor - first + 3
            for y in range(top, top + rows):  # A tap beyond the enlarged map weighs nothing.
                for dy in range(3):
                    weights = broadcast(fixed + (dy * 3 * LANES + y % factor), 3, LANES)
                    spot = down + ((y - top) * _CELL + dy * LANES)
                    store(spot, weights * (1.0 if 0 < y + dy <= out.height else 0.0), 3 * LANES)
            for left in range(x0, x1, SPAN):
                width = min(SPAN, x1 - left)
                for column in range(0, width, LANES):
                    for dx in range(3):
                        place, weights = lane_numbers() + (left + column + dx), load(fixed + dx * 3 * LANES, 3, LANES)
                        weights = where_less(place, 1.0, 0.0, where_less(out.width, place, 0.0, weights))
                        store(across + (column * 9 + dx * 3 * LANES), weights, LANES)
                start, span = left // factor - 1, width // factor + LANES
                for channel in range(out.channels):
                    for dy in range(3):
                        tap = 9 * channel + 3 * dy
                        a, lines = view(piece, x, tap, first - 1, tall, start, span, 1)
                        b, _ = view(piece + _PIECE, x, tap + 1, first - 1, tall, start, span, 1)
                        c, _ = view(piece + 2 * _PIECE, x, tap + 2, first - 1, tall, start, span, 1)
                        for column in range(0, width, LANES):
                            spot, shift = across + column * 9, column // factor
                            for_a, for_b = load(spot, 3, LANES), load(spot + 3 * LANES, 3, LANES)
                            for_c = load(spot + 6 * LANES, 3, LANES)
                            for row in range(tall):
                                value = total(spread(load_rows(a + shift, lines, row, 1), factor) * for_a)
                                value += total(spread(load_rows(b + shift, lines, row, 1), factor) * for_b)
                                value += total(spread(load_rows(c + shift, lines, row, 1), factor) * for_c)
                                store(along + ((row * 3 + dy) * SPAN + column), value)
                        for i in range(3):
                            fetch_plane(x, tap + 8 + i, first - 1, tall, start, span - 8)
                    for y in range(top, top + rows):
                        weights, near = (
                            load(down + (y - top) * _CELL, 9, LANES),
                            along + (y // factor - first) * 3 * SPAN,
                        )
                        for column in range(0, width, LANES):
                            target = at(out, channel, y, left + column)
                            prefetch(target + width, 1, 0)
                            store(target, total(load(near + column, 9, SPAN) * weights) + broadcast(bias + channel))

    return enlarge_taps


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
