"""The speed on a CUDA device, by backend: of the shipped weights through the API, and of their training steps."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import torch

import rawlift
from benchmarks.timing import race, table
from rawlift.ops import use_backend
from rawlift.ops.backend import Backend
from rawlift.training.batches import batches
from rawlift.training.run import Run
from rawlift.training.study import read_recipes

_RECIPES = Path(__file__).parents[1] / "recipes"
_BACKENDS: tuple[Backend, ...] = "float32", "bfloat16", "compiled"
_STEPS = 5
NAMES = "fast-x1", "fast-x2", "best-x1", "best-x2", "cfat-tiny-x2"

Job = tuple[Callable[[], object], int]


def inference(name: str, shape: tuple[int, int] = (4000, 6000)) -> Job:
    """From an array to an array, and the input's pixels."""
    model, random = rawlift.load_model(name), np.random.default_rng(0)
    if "cfat" in name:
        pixels = random.integers(256, size=(*shape, 3), dtype=np.uint8)
        return partial(rawlift.upscale, pixels, model=model, device="cuda"), pixels.size // 3
    mosaic = random.random(shape, np.float32)
    return partial(rawlift.restore, mosaic, noise=(3e-3, 1e-5), model=model, device="cuda"), mosaic.size


def steps(name: str) -> Job:
    """Of the recipe's first leg for a GPU, on one batch of made-up pictures."""
    (recipe,) = read_recipes(_RECIPES / f"{name}-long.toml").values()
    run = Run(replace(recipe, start=name, data=replace(recipe.data, photos=None)), _RECIPES, "cuda", overwrite=True)
    batch = next(batches(run.crops, run.model, run.recipe, 0, run.device))
    return lambda: [run.step(batch) for _ in range(_STEPS)][-1].item(), _STEPS * recipe.data.batch * recipe.data.crop**2


def measure(make: Callable[[], Job]) -> list[str]:
    """Megapixels of input a second, for each backend."""
    rates = []
    for backend in _BACKENDS:
        with use_backend(backend):
            job, pixels = make()
            rates.append(f"{pixels / race({backend: job}, 3)[backend] / 1e6:.3g}")
        del job
        torch.cuda.empty_cache()
    return rates


if __name__ == "__main__":
    for title, make in ("24 MP through the API", inference), ("training", steps):
        heads = [f"{title} on {torch.cuda.get_device_name()}, MP/s", *_BACKENDS]
        table(heads, ([name, *measure(partial(make, name))] for name in NAMES))
