"""Depthwise convolutions: a band of rows stays in registers while the taps pass over it."""

import functools

import numpy as np
from numpy.typing import NDArray

from rawlift.ops.cpu.compiler import Kernel
from rawlift.ops.cpu.jobs import arguments, at, region, scratch_of
from rawlift.ops.cpu.rows import BAND, PITCH, SPAN, as_pairs, fetch_plane, store_band, view
from rawlift.ops.cpu.simd import (
    LANES,
    broadcast,
    correlate,
    correlate_pairs,
    full,
    lane_sums,
    load,
    load_rows,
    run_of,
    store,
    total,
)

_BOTH = 2 * BAND


def arrange_pairs(weight: NDArray[np.float32]) -> NDArray[np.float32]:
    """As (channel, dx, pair of rows)."""
    return as_pairs(np.insert(weight[:, 0].mT, -1, 0, axis=2))


@functools.cache
def forward(size: int, paired: bool = False) -> Kernel:
    """If `paired`, the input and the weights are in pairs."""
    reach, tall, pairs = size // 2, BAND + size - 1, size // 2 + 1

    def depthwise(job: int) -> None:
        out, x, weight, bias = arguments(job, "mmpp")
        y0, y1, x0, x1 = region(job)
        piece = scratch_of(job)
        spill = piece + tall * PITCH
        for top in range(y0, y1, BAND):
            rows = min(BAND, y1 - top)
            for left in range(x0, x1, SPAN):
                width = min(SPAN, x1 - left)
                for channel in range(x.channels):
                    start, lines = view(piece, x, channel, top - reach, tall, left - reach, width + 2 * reach, 0)
                    fetch_plane(x, channel, top - reach, tall, left - reach, width + 2 * reach)
                    for column in range(0, width, LANES):
                        if paired:
                            both = full(_BOTH, broadcast(bias + 2 * channel, 2))
                            for dx in range(size):
                                first, near = (
                                    weight + (2 * channel * size + dx) * pairs,
                                    load_rows(start + (column + dx), lines, 0, tall),
                                )
                                both = correlate_pairs(
                                    both, near, broadcast(first, pairs), broadcast(first + size * pairs, pairs)
                                )
                            store_band(out, 2 * channel, top, rows, left + column, run_of(both, 0, 2), spill)
                            store_band(out, 2 * channel + 1, top, rows, left + column, run_of(both, 1, 2), spill)
                            continue
                        sums = full(BAND, broadcast(bias + channel))
                        for dx in range(size):
                            taps = broadcast(weight + (channel * size * size + dx), size, size)
                            sums = correlate(sums, load_rows(start + (column + dx), lines, 0, tall), taps)
                        store_band(out, channel, top, rows, left + column, sums, spill)

    return depthwise


@functools.cache
def weight_gradient(size: int) -> Kernel:
    """Add to sums laid out as (channel, dx, 16 lanes for dy) and to the bias's (channel, 16). Takes whole bands."""
    reach, tall = size // 2, BAND + size - 1

    def depthwise_weights(job: int) -> None:
        gradient, x, weight_sums, bias_sums = arguments(job, "mmpp")
        y0, y1, x0, x1 = region(job)
        piece = scratch_of(job)
        for top in range(y0, y1, BAND):
            for left in range(x0, x1, SPAN):
                width = min(SPAN, x1 - left)
                for channel in range(x.channels):
                    start, lines = view(piece, x, channel, top - reach, tall, left - reach, width + 2 * reach, 0)
                    upstream, target = at(gradient, channel, top, left), bias_sums + channel * LANES
                    for column in range(0, width, LANES):
                        store(target, load(target) + total(load(upstream + column, BAND, gradient.row)))
                    for dx in range(size):
                        sums = full(size, 0.0)
                        for column in range(0, width, LANES):
                            rows = load(upstream + column, BAND, gradient.row)
                            sums = correlate(sums, load_rows(start + (column + dx), lines, 0, tall), rows)
                        target = weight_sums + (channel * size + dx) * LANES
                        store(target, load(target) + lane_sums(sums))

    return depthwise_weights
