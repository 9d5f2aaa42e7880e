"""Row routines that the kernels share: reading past a map's edge, and elementary functions."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rawlift.ops.cpu.compiler import routine
from rawlift.ops.cpu.jobs import Map, at
from rawlift.ops.cpu.simd import (
    LANES,
    OUTPUTS,
    Address,
    Vector,
    add_word,
    afresh,
    broadcast,
    full,
    lane_numbers,
    largest,
    load,
    load_lanes,
    pair,
    polynomial,
    power_of_two,
    prefetch,
    run_of,
    sqrt,
    store,
    store_lanes,
    total,
    where_less,
)

BAND, SPAN = 8, 64
"""Kernels that need neighbours work on pieces of this many rows and columns."""
PITCH = SPAN + LANES
"""Words per row of such a piece with its border."""
WITH_GELU, IN_PAIRS, WITH_RELU = 1, 2, 4
"""Flags for what a convolution does to its input and to its output."""

Curve = tuple[np.float32, tuple[np.float32, ...]]


def _fit_step(function: Callable[[float], float], limit: float, terms: int) -> Curve:
    """Fit 1/2 + x P(x^2) to a function that climbs from 0 to 1, so that it ends exactly there at the limit."""
    x = limit * np.cos(np.linspace(0, np.pi / 2, 64, endpoint=False))
    y, weight = np.array([0.5] + [function(point) - 0.5 for point in x[1:]]), np.r_[1e4, np.ones(63)]
    powers = np.arange(2 * terms - 1, 0, -2)
    solution = np.linalg.lstsq((x[:, None] / limit) ** powers * weight[:, None], y * weight)[0]
    return np.float32(limit), tuple((solution / limit**powers).astype(np.float32))


def _normal_cdf(x: float) -> float:
    return (1 + math.erf(x / math.sqrt(2))) / 2


def _gelu_slope(x: float) -> float:
    return _normal_cdf(x) + x * math.exp(-x * x / 2) / math.sqrt(2 * math.pi)


# By whether the products are bfloat16, whose rounding hides the error of a shorter polynomial.
GELU = {False: _fit_step(_normal_cdf, 4.4, 10), True: _fit_step(_normal_cdf, 3.4, 6)}
GELU_SLOPE = {False: _fit_step(_gelu_slope, 4.7, 12), True: _fit_step(_gelu_slope, 3.8, 8)}

_SHORT_GELU = GELU[True]
_ROUNDER = 1.5 * 2**23
_TAYLOR = tuple(np.float32(math.log(2) ** n / math.factorial(n)) for n in range(5, -1, -1))


def as_pairs(values: NDArray[np.float32]) -> NDArray[np.float32]:
    """Rounded to bfloat16, with each two neighbours along the last axis in one word."""
    return ((np.ascontiguousarray(values).view(np.uint32) + 0x8000) >> 16).astype(np.uint16).view(np.float32)


@routine
def clamp(x: Vector, low: Any, high: Any) -> Vector:
    x = where_less(x, low, low, x)
    return where_less(high, x, high, x)


@routine
def step(x: Vector, curve: Curve) -> Vector:
    x = clamp(x, -curve[0], curve[0])
    return x * polynomial(x * x, curve[1]) + 0.5


@routine
def nearest(x: Vector) -> Vector:
    """The nearest integer, for |x| under 2^22."""
    return (x + _ROUNDER) - _ROUNDER


@routine
def exp(x: Vector) -> Vector:
    """To a relative error of 4e-6, and never so small that products turn subnormal."""
    x = clamp(x * 1.4426950408889634, -60.0, 60.0)
    rounded = x + _ROUNDER
    return polynomial(x - (rounded - _ROUNDER), _TAYLOR) * power_of_two(rounded)


@routine
def softmax(x: Vector) -> Vector:
    """Across registers."""
    x = exp(x - largest(x))
    return x * (1.0 / total(x))


@routine
def moments(x: Map, start: Address) -> tuple[Vector, Vector]:
    """The mean and the inverse deviation over the channels of two rows."""
    origin = load(start, 2, x.row)  # Measuring from the first channel keeps the one-pass variance accurate.
    sums, squares = full(2, 0.0), full(2, 0.0)
    for channel in range(1, x.channels):
        value = load(start + channel * x.plane, 2, x.row) - origin
        sums += value
        squares += value * value
    mean = sums * (1 / x.channels)
    return origin + mean, 1.0 / sqrt(squares * (1 / x.channels) - mean * mean + 1e-5)


@routine
def normalised(x: Map, start: Address, c: int, mean: Vector, scale: Vector, weight: Address, bias: Address) -> Vector:
    """One channel of the layer norm of two rows."""
    return (load(start + c * x.plane, 2, x.row) - mean) * scale * broadcast(weight + c) + broadcast(bias + c)


@routine
def read(address: Address, low: int, high: int, repeat: int) -> Vector:
    """Sixteen columns of a row that spans lanes `low` up to `high`; beyond it, zeros or its repeated ends."""
    if low <= 0 and high >= LANES:
        return load(address)
    others = full(1, 0.0)
    if repeat:
        others = where_less(lane_numbers(), low, broadcast(address + low), broadcast(address + (high - 1)))
    return load_lanes(address, low, high, others)


@routine
def locate(x: Map, channel: int, y: int, column: int, repeat: int) -> tuple[Address, int, int]:
    """The first three arguments of `read` for any position, inside the map or not."""
    row = min(max(y, 0), x.height - 1)
    return at(x, channel, row, column), -column, x.width - column if repeat or row == y else -column


@routine
def fetch_ahead(x: Map, channel: int, channels: int, y: int, column: int) -> None:
    """Prefetch two rows of a map that is kept between stages. The CPU cannot follow so many short runs by itself."""
    if x.wrap >= 0:
        for c in range(channel, channel + channels):
            prefetch(at(x, c, y, column + (LANES - 1)), 2, x.row)


@routine
def fetch_plane(x: Map, channel: int, top: int, rows: int, left: int, columns: int) -> None:
    """Prefetch what `view` will read a few channels on."""
    if x.wrap >= 0 and channel + 4 < x.channels:
        for y in range(top, top + rows):
            start = at(x, channel + 4, y, left)
            for column in range(0, columns + (LANES - 1), LANES):
                prefetch(start + column, 1, 0)


@routine
def view(
    piece: Address, x: Map, channel: int, top: int, rows: int, left: int, columns: int, repeat: int
) -> tuple[Address, tuple[int, int, int]]:
    """The arguments of `load_rows` for a rectangle of one plane. One that overhangs the map is copied to `piece`."""
    if top >= 0 and top + rows <= x.height and left >= 0 and left + columns <= x.width:
        return at(x, channel, 0, left), (top, x.wrap, x.row)
    for row in range(rows):
        address, low, high = locate(x, channel, top + row, left, repeat)
        for column in range(0, columns, LANES):
            store(piece + (row * PITCH + column), read(address + column, low - column, high - column, repeat))
    return piece, (0, -1, PITCH)


@routine
def store_band(out: Map, channel: int, top: int, rows: int, column: int, band: Vector, spill: Address) -> None:
    """Store the first rows of BAND registers."""
    if rows == BAND and out.wrap < 0:
        store(at(out, channel, top, column), band, out.row)
        return
    store(spill, band, LANES)
    for row in range(rows):
        store(at(out, channel, top + row, column), load(spill + row * LANES))


@routine
def store_pairs(target: Address, row: int, plane: int, sums: Vector, channels: int, flags: int, spill: Address) -> None:
    """Store two rows of a block of outputs in pairs, up to the last of the `channels` that remain."""
    store(spill, sums, LANES)
    for i in range(min(channels, OUTPUTS) // 2):
        both = load(spill + 4 * i * LANES, 4, LANES)
        if flags & WITH_GELU:
            both *= step(both, _SHORT_GELU)
        store(afresh(target + i * plane), pair(run_of(both, 0, 2), run_of(both, 1, 2), 1), row)


@routine
def clear(address: Address, words: int) -> None:
    for word in range(0, words, LANES):
        store(address + word, full(1, 0.0))


@routine
def add_piece(piece: Address, x: Map, channel: int, top: int, rows: int, left: int, columns: int) -> None:
    """The adjoint of `view` with repeated edges: add a piece to the plane."""
    for row in range(rows):
        start = piece + row * PITCH
        for column in range(-left):
            add_word(start + -left, start + column)
        for column in range(x.width - left, columns):
            add_word(start + (x.width - left - 1), start + column)
    first, last = max(left, 0), min(left + columns, x.width)
    for column in range(first - first % LANES, last, LANES):
        for row in range(rows):
            target = at(x, channel, min(max(top + row, 0), x.height - 1), column)
            part = read(piece + (row * PITCH + column - left), first - column, last - column, 0)
            store_lanes(target, 0, x.width - column, read(target, 0, x.width - column, 0) + part)
