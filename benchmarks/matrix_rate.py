"""The CPU's limit: the rate of a matrix product whose operands never leave the first-level cache."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np

from benchmarks.timing import race
from rawlift.ops.cpu.jobs import Map, arguments, describe, record, run_bands
from rawlift.ops.cpu.simd import HAS_BFLOAT16, LANES, OUTPUTS, ROWS, broadcast, full, load, outer, store

_DEPTH, _PASSES, _SUMS, _PAIRED = 128, 20000, ROWS * OUTPUTS, int(HAS_BFLOAT16)


def _products(job: int) -> None:
    (words,) = arguments(job, "p")
    sums = full(_SUMS, 0.0)
    for _ in range(_PASSES):
        for k in range(_DEPTH):
            sums = outer(sums, load(words + k * ROWS * LANES, ROWS, LANES), broadcast(words + k, OUTPUTS), _PAIRED)
    store(words, sums, LANES)


def matrix_rate(threads: int) -> float:
    """In GFLOP/s, with bfloat16 products where the CPU has them."""

    def work(_: int) -> None:
        words = np.zeros((_DEPTH * ROWS + 1) * LANES, np.float32)
        start = Map(-(-describe(words).data // 64) * 64)
        run_bands(record(_products, [start])[None], np.array([[0, 1, 0, 0, 0, 1, 1]]), 0, 0, 0)

    with ThreadPoolExecutor(threads) as pool:
        seconds = race({"": lambda: list(pool.map(work, range(threads)))}, 30)[""]
    return threads * _PASSES * _DEPTH * _SUMS * LANES * 2 * (1 + _PAIRED) / seconds / 1e9
