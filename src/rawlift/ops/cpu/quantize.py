"""Rounding activations to a grid, with straight-through gradients."""

from rawlift.ops.cpu.jobs import arguments, at, region
from rawlift.ops.cpu.rows import GELU, GELU_SLOPE, clamp, nearest, step
from rawlift.ops.cpu.simd import LANES, broadcast, full, load, store, total, where_less

_GELU, _SLOPE = GELU[False], GELU_SLOPE[False]


def forward(job: int) -> None:
    out, x, base, grid, top, gelu = arguments(job, "mmmpii")
    y0, y1, x0, x1 = region(job)
    size, zero, inverse = broadcast(grid), broadcast(grid + 1), 1.0 / broadcast(grid)
    for y in range(y0, y1, 2):
        for c in range(x.channels):
            for column in range(x0, x1, LANES):
                value = load(at(x, c, y, column), 2, x.row)
                if gelu:
                    value *= step(value, _GELU)
                value = (nearest(clamp(value * inverse + zero, 0.0, top)) - zero) * size
                if base.channels:
                    value += load(at(base, c, y, column), 2, base.row)
                store(at(out, c, y, column), value, out.row)


def backward(job: int) -> None:
    """Also adds to the grid's sums, laid out as (2, 16)."""
    out, gradient, x, grid, grid_sums, top, gelu = arguments(job, "mmmppii")
    y0, y1, x0, x1 = region(job)
    size, zero, inverse = broadcast(grid), broadcast(grid + 1), 1.0 / broadcast(grid)
    for y in range(y0, y1, 2):
        d_size, d_zero = full(2, 0.0), full(2, 0.0)
        for c in range(x.channels):
            for column in range(x0, x1, LANES):
                value, g = load(at(x, c, y, column), 2, x.row), load(at(gradient, c, y, column), 2, gradient.row)
                steps = (value * step(value, _GELU) if gelu else value) * inverse
                level = steps + zero
                passed = where_less(level, -0.5, 0.0, where_less(top + 0.5, level, 0.0, g))
                d_size += g * (nearest(clamp(level, 0.0, top)) - zero) - passed * steps
                d_zero += (passed - g) * size
                store(at(out, c, y, column), passed * step(value, _SLOPE) if gelu else passed, out.row)
        store(grid_sums, load(grid_sums) + total(d_size))
        store(grid_sums + LANES, load(grid_sums + LANES) + total(d_zero))
