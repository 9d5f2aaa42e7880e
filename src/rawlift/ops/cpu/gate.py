"""Channel attention: pooling a map, and scaling its channels.

A pooled value fills 32 places. Its gradient is the sum over them, so that the other kernels serve it unchanged.
"""

from rawlift.ops.cpu.compiler import routine
from rawlift.ops.cpu.jobs import Map, arguments, at, region
from rawlift.ops.cpu.rows import exp, fetch_ahead
from rawlift.ops.cpu.simd import LANES, Vector, broadcast, full, lane_sums, load, store, total


@routine
def _mean(sums: Vector, x: Map) -> Vector:
    """Of a plane of x, in every lane."""
    return lane_sums(full(LANES, total(sums))) / (x.height * x.width)


@routine
def _sigmoid(logits: Map, channel: int) -> Vector:
    return 1.0 / (1.0 + exp(0.0 - load(at(logits, channel, 0, 0))))


def pool(job: int) -> None:
    out, x = arguments(job, "mm")
    for c in range(x.channels):
        sums = full(2, 0.0)
        for y in range(0, x.height, 2):
            for column in range(0, x.width, LANES):
                sums += load(at(x, c, y, column), 2, x.row)
        store(at(out, c, 0, 0), full(2, _mean(sums, x)), out.row)


def pool_backward(job: int) -> None:
    """Adds the gradient found so far, which may be absent."""
    out, gradient, so_far = arguments(job, "mmm")
    for c in range(out.channels):
        share = full(2, _mean(load(at(gradient, c, 0, 0), 2, gradient.row), out))
        for y in range(0, out.height, 2):
            for column in range(0, out.width, LANES):
                value = share + load(at(so_far, c, y, column), 2, so_far.row) if so_far.channels else share
                store(at(out, c, y, column), value, out.row)


def forward(job: int) -> None:
    out, x, logits, base, weight = arguments(job, "mmmmp")
    y0, y1, x0, x1 = region(job)
    for c in range(x.channels):
        factor = _sigmoid(logits, c) * broadcast(weight)
        for y in range(y0, y1, 2):
            for column in range(x0, x1, LANES):
                fetch_ahead(x, c, 1, y, column + (x1 - x0))
                value = load(at(base, c, y, column), 2, base.row) + load(at(x, c, y, column), 2, x.row) * factor
                store(at(out, c, y, column), value, out.row)


def backward(job: int) -> None:
    d_x, d_logits, gradient, x, logits, weight = arguments(job, "mmmmmp")
    for c in range(x.channels):
        share, sums = _sigmoid(logits, c), full(2, 0.0)
        factor = share * broadcast(weight)
        for y in range(0, x.height, 2):
            for column in range(0, x.width, LANES):
                g = load(at(gradient, c, y, column), 2, gradient.row) * factor
                sums += g * load(at(x, c, y, column), 2, x.row)
                store(at(d_x, c, y, column), g, d_x.row)
        store(at(d_logits, c, 0, 0), sums * (1.0 - share), d_logits.row)
