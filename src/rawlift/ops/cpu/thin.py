"""Convolutions to three channels or fewer, for inference. Packing operands would cost more than their products."""

import functools

import numpy as np
from numpy.typing import NDArray

from rawlift.ops.cpu.compiler import Kernel
from rawlift.ops.cpu.jobs import arguments, at, region, scratch_of
from rawlift.ops.cpu.rows import BAND, GELU, PITCH, fetch_ahead, moments, normalised, step, store_band, view
from rawlift.ops.cpu.simd import LANES, broadcast, correlate, full, load, load_rows, outer, store

_TALL = BAND + 2


def arrange(weight: NDArray[np.float32]) -> NDArray[np.float32]:
    """As (in, column, out, row)."""
    return np.ascontiguousarray(weight.transpose(1, 3, 0, 2))


def to_rgb(job: int) -> None:
    """A 3 x 3 convolution. Its arguments stand where those of the general one do."""
    out, x, _, _, weight, bias = arguments(job, "mmmmpp")
    y0, y1, x0, x1 = region(job)
    piece = scratch_of(job)
    spill = piece + _TALL * PITCH
    for top in range(y0, y1, BAND):
        rows = min(BAND, y1 - top)
        for left in range(x0, x1, LANES):
            red, green, blue = (
                full(BAND, broadcast(bias)),
                full(BAND, broadcast(bias + 1)),
                full(BAND, broadcast(bias + 2)),
            )
            taps = weight
            for channel in range(x.channels):
                start, lines = view(piece, x, channel, top - 1, _TALL, left - 1, LANES + 2, 0)
                for y in range(top - 1, top + BAND + 1, 2):
                    fetch_ahead(x, channel, 1, y, left + LANES + 1)
                for dx in range(3):
                    near = load_rows(start + dx, lines, 0, _TALL)
                    red = correlate(red, near, broadcast(taps, 3))
                    green = correlate(green, near, broadcast(taps + 3, 3))
                    blue = correlate(blue, near, broadcast(taps + 6, 3))
                    taps += 9
            store_band(out, 0, top, rows, left, red, spill)
            store_band(out, 1, top, rows, left, green, spill)
            store_band(out, 2, top, rows, left, blue, spill)


@functools.cache
def after_norm(paired: bool) -> Kernel:
    """base + a linear layer to two channels, of the GELU of the layer norm of x."""
    curve = GELU[paired]

    def project(job: int) -> None:
        out, x, base, weight, bias, gains, offsets = arguments(job, "mmmpppp")
        y0, y1, x0, x1 = region(job)
        for y in range(y0, y1, 2):
            for column in range(x0, x1, LANES):
                source = at(x, 0, y, column)
                mean, scale = moments(x, source)
                sums = full(4, broadcast(bias, 2))
                for c in range(x.channels):
                    value = normalised(x, source, c, mean, scale, gains, offsets)
                    sums = outer(sums, value * step(value, curve), broadcast(weight + c, 2, x.channels), 0)
                if base.channels:
                    sums += load(at(base, 0, y, column), 2, base.row, 2, base.plane)
                store(at(out, 0, y, column), sums, out.row, 2, out.plane)

    return project
