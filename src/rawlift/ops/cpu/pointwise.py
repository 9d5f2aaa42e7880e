"""Kernels that look at one pixel at a time: the layer norm, sums, activations and the pixel shuffle."""

import functools

from rawlift.ops.cpu.compiler import Kernel
from rawlift.ops.cpu.jobs import arguments, at, region
from rawlift.ops.cpu.rows import GELU, GELU_SLOPE, fetch_ahead, moments, normalised, step
from rawlift.ops.cpu.simd import (
    LANES,
    broadcast,
    deinterleave,
    full,
    interleave,
    load,
    pair,
    store,
    total,
    where_less,
)

_GELU, _SLOPE = GELU[False], GELU_SLOPE[False]


def layer_norm(job: int) -> None:
    """An output of half as many planes gets pairs."""
    out, x, weight, bias = arguments(job, "mmpp")
    y0, y1, x0, x1 = region(job)
    halved = out.channels < x.channels
    for y in range(y0, y1, 2):
        for column in range(x0, x1, LANES):
            source, target = at(x, 0, y, column), at(out, 0, y, column)
            fetch_ahead(out, 0, out.channels, y, column + (x1 - x0))
            mean, scale = moments(x, source)
            for c in range(out.channels):
                value = normalised(x, source, c << halved, mean, scale, weight, bias)
                if halved:
                    value = pair(value, normalised(x, source, 2 * c + 1, mean, scale, weight, bias), 1)
                store(target + c * out.plane, value, out.row)


def layer_norm_backward(job: int) -> None:
    """Also adds to the weight's and the bias's sums, each laid out as (channel, 16)."""
    out, gradient, x, weight, weight_sums, bias_sums = arguments(job, "mmmppp")
    y0, y1, x0, x1 = region(job)
    for y in range(y0, y1, 2):
        for column in range(x0, x1, LANES):
            source, upstream, target = at(x, 0, y, column), at(gradient, 0, y, column), at(out, 0, y, column)
            mean, scale = moments(x, source)
            shift, tilt = full(2, 0.0), full(2, 0.0)
            for c in range(x.channels):
                g = load(upstream + c * gradient.plane, 2, gradient.row)
                along = g * ((load(source + c * x.plane, 2, x.row) - mean) * scale)
                store(weight_sums + c * LANES, load(weight_sums + c * LANES) + total(along))
                store(bias_sums + c * LANES, load(bias_sums + c * LANES) + total(g))
                shift += g * broadcast(weight + c)
                tilt += along * broadcast(weight + c)
            shift, tilt = shift * (1 / x.channels), tilt * scale * (1 / x.channels)
            for c in range(x.channels):
                g = load(upstream + c * gradient.plane, 2, gradient.row) * broadcast(weight + c)
                centred = load(source + c * x.plane, 2, x.row) - mean
                store(target + c * out.plane, (g - shift - centred * tilt) * scale, out.row)


def combine(job: int) -> None:
    """x + other. Either may be absent."""
    out, x, other = arguments(job, "mmm")
    y0, y1, x0, x1 = region(job)
    for y in range(y0, y1, 2):
        for c in range(out.channels):
            for column in range(x0, x1, LANES):
                fetch_ahead(out, c, 1, y, column + (x1 - x0))
                fetch_ahead(other, c, 1, y, column + (x1 - x0))
                value = load(at(x, c, y, column), 2, x.row) if x.channels else full(2, 0.0)
                if other.channels:
                    value += load(at(other, c, y, column), 2, other.row)
                store(at(out, c, y, column), value, out.row)


def activate(job: int) -> None:
    """GELU or a leaky ReLU of x. Given a gradient, that times the slope at x."""
    out, x, gradient, leak, gelu = arguments(job, "mmmpi")
    y0, y1, x0, x1 = region(job)
    for y in range(y0, y1, 2):
        for c in range(out.channels):
            for column in range(x0, x1, LANES):
                fetch_ahead(out, c, 1, y, column + (x1 - x0))
                value = load(at(x, c, y, column), 2, x.row)
                if not gelu:
                    factor = where_less(0.0, value, 1.0, broadcast(leak))
                else:
                    factor = step(value, _SLOPE) if gradient.channels else step(value, _GELU)
                if gradient.channels:
                    value = load(at(gradient, c, y, column), 2, gradient.row)
                store(at(out, c, y, column), value * factor, out.row)


@functools.cache
def pixel_shuffle(factor: int) -> Kernel:
    """Reads up to 15 words past a row's end, so its input must have a margin."""

    def shuffle(job: int) -> None:
        out, x = arguments(job, "mm")
        y0, y1, x0, x1 = region(job)
        for y in range(y0, y1):
            for c in range(out.channels):
                source = at(x, (c * factor + y % factor) * factor, y // factor, 0)
                for column in range(x0, x1, LANES):
                    store(at(out, c, y, column), interleave(load(source + column // factor, factor, x.plane)))

    return shuffle


@functools.cache
def pixel_unshuffle(factor: int) -> Kernel:
    def unshuffle(job: int) -> None:
        out, x = arguments(job, "mm")
        y0, y1, x0, x1 = region(job)
        for y in range(y0 * factor, y1 * factor):
            for c in range(x.channels):
                target = at(out, (c * factor + y % factor) * factor, y // factor, 0)
                for column in range(x0, x1, LANES):
                    store(target + column, deinterleave(load(at(x, c, y, column * factor), factor, LANES)), out.plane)

    return unshuffle
