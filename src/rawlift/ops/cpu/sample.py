"""Deformable sampling without gathers: offsets are bounded, so a sample is a weighted sum of fixed shifts."""

import functools

from rawlift.ops.cpu.compiler import Kernel, routine
from rawlift.ops.cpu.jobs import Map, arguments, at, region, scratch_of
from rawlift.ops.cpu.rows import BAND, PITCH, SPAN, add_piece, clear, exp, store_band, view
from rawlift.ops.cpu.simd import (
    LANES,
    Address,
    correlate,
    correlate_pairs,
    full,
    load,
    load_rows,
    pair,
    run_of,
    store,
    total,
    unslide,
    where_less,
)

_BOTH = 2 * BAND


@routine
def _weigh(table: Address, offsets: Map, top: int, rows: int, left: int, width: int, reach: int, slopes: int) -> None:
    """For each register, list the weight of each shift along x and then y; with `slopes`, their derivatives next."""
    taps = 2 * reach + 1
    for column in range(0, width, LANES):
        for row in range(rows):
            for axis in range(2):
                tanh = 1.0 - 2.0 / (exp(load(at(offsets, axis, top + row, left + column)) * 2.0) + 1.0)
                rate = (1.0 - tanh * tanh) * reach
                for tap in range(taps):
                    distance = tanh * reach - (tap - reach)
                    weight = 1.0 - where_less(distance, 0.0, 0.0 - distance, distance)
                    store(table, where_less(weight, 0.0, 0.0, weight))
                    if slopes:
                        falling = where_less(distance, 1.0, 0.0 - rate, 0.0)
                        rising = where_less(distance, -1.0, 0.0, rate)
                        store(table + 2 * taps * LANES, where_less(distance, 0.0, rising, falling))
                    table += LANES
            table += slopes * 2 * taps * LANES


@functools.cache
def forward(reach: int, paired: bool = False) -> Kernel:
    """If `paired`, the input and the output are in pairs."""
    taps, tall, wide = 2 * reach + 1, BAND + 2 * reach, LANES + 2 * reach
    terms = reach + 1 if paired else taps
    cell, down = 2 * taps * LANES, terms * BAND * LANES

    def sample(job: int) -> None:
        out, x, offsets = arguments(job, "mmm")
        y0, y1, x0, x1 = region(job)
        piece = scratch_of(job)
        table = piece + tall * PITCH
        products = table + BAND * cell
        for top in range(y0, y1, BAND):
            for left in range(x0, x1, LANES):
                rows = min(BAND, y1 - top)
                _weigh(table, offsets, top, rows, left, LANES, reach, 0)
                for row in range(rows):
                    across = load(table + row * cell, taps, LANES)
                    for j in range(terms):
                        along = table + (row * cell + (taps + (j << paired)) * LANES)
                        shares = load(along) * across
                        if paired and j < reach:
                            shares = pair(shares, load(along + LANES) * across, 1)
                        elif paired:
                            shares = pair(full(taps, 0.0), shares, 1)
                        store(products + (j * BAND + row) * LANES, shares, down)
                for plane in range(0, x.channels, 2 - paired):  # Two channels at once share the loads of the weights.
                    start, lines = view(piece, x, plane, top - reach, tall, left - reach, wide, 1)
                    if paired:
                        both = full(_BOTH, 0.0)
                        for dx in range(taps):
                            weights = load(products + dx * down, BAND, LANES, terms, BAND * LANES)
                            both = correlate_pairs(both, load_rows(start + dx, lines, 0, tall), weights, weights)
                        store_band(out, plane, top, rows, left, pair(run_of(both, 0, 2), run_of(both, 1, 2), 1), table)
                        continue
                    other = min(plane + 1, x.channels - 1)
                    second, _ = view(piece + 2 * LANES, x, other, top - reach, tall, left - reach, wide, 1)
                    sums, others = full(BAND, 0.0), full(BAND, 0.0)
                    for dx in range(taps):
                        weights = load(products + dx * down, BAND, LANES, terms, BAND * LANES)
                        sums = correlate(sums, load_rows(start + dx, lines, 0, tall), weights)
                        others = correlate(others, load_rows(second + dx, lines, 0, tall), weights)
                    store_band(out, plane, top, rows, left, sums, table)
                    store_band(out, other, top, rows, left, others, table)

    return sample


@functools.cache
def backward(reach: int) -> Kernel:
    """Adds to both gradients, which must start at zero."""
    taps = 2 * reach + 1

    def sample_backward(job: int) -> None:
        d_x, d_offsets, gradient, x, offsets = arguments(job, "mmmmm")
        y0, y1, x0, x1 = region(job)
        piece = scratch_of(job)
        d_piece = piece + (BAND + taps) * PITCH
        table = d_piece + (BAND + taps) * PITCH
        for top in range(y0, y1, BAND):
            for left in range(x0, x1, SPAN):
                rows, width = min(BAND, y1 - top), min(SPAN, x1 - left)
                _weigh(table, offsets, top, rows, left, width, reach, 1)
                for channel in range(x.channels):
                    start, lines = view(
                        piece, x, channel, top - reach, rows + 2 * reach, left - reach, width + LANES, 1
                    )
                    clear(d_piece, (rows + 2 * reach) * PITCH)
                    weights = table
                    for column in range(0, width, LANES):
                        for row in range(rows):
                            g = load(at(gradient, channel, top + row, left + column))
                            across, slopes = load(weights, taps, LANES), load(weights + 2 * taps * LANES, taps, LANES)
                            along_x, along_y, shared = full(1, 0.0), full(1, 0.0), across * g
                            for dy in range(taps):
                                spot, down = (row + dy) * PITCH + column, load(weights + (taps + dy) * LANES)
                                shifts = load(start + (((lines[0] + row + dy) & lines[1]) * lines[2] + column), taps, 1)
                                along_x += total(shifts * slopes) * down
                                along_y += total(shifts * across) * load(weights + (3 * taps + dy) * LANES)
                                store(d_piece + spot, load(d_piece + spot, 2, LANES) + unslide(shared * down), LANES)
                            target = at(d_offsets, 0, top + row, left + column)
                            store(target, load(target) + along_x * g)
                            store(target + d_offsets.plane, load(target + d_offsets.plane) + along_y * g)
                            weights += 4 * taps * LANES
                    add_piece(d_piece, d_x, channel, top - reach, rows + 2 * reach, left - reach, width + 2 * reach)

    return sample_backward
