"""The stream of batches. Each depends on the seed and its step alone."""

import itertools
import math
from collections import deque
from collections.abc import Callable, Generator
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from rawlift.analysis.protocols import as_batch, as_bytes
from rawlift.files.pictures import through_jpeg
from rawlift.models.network import Network, RawNetwork
from rawlift.sensor.degradation import Camera, add_noise, downscale, draw_noise, mosaic, unprocess
from rawlift.sensor.stabilise import Stabiliser
from rawlift.training.augment import augmented
from rawlift.training.crops import Crops
from rawlift.training.recipe import Recipe
from rawlift.training.samples import Dice, camera_pairs, gaussian_pairs
from rawlift.training.task import Task

_CHUNK_PIXELS = 2**18  # Output pixels made at once: enough to hide Python's overhead, few enough to stay in cache.
_CUDA_CHUNK_PIXELS, _CUDA_THREADS = 2**23, 3
_LUMA_CHROMA = [[0.299, 0.587, 0.114], [-0.169, -0.331, 0.5], [0.5, -0.419, -0.081]]


class Batch(NamedTuple):
    given: Tensor
    weight: Tensor
    """(batch, 3, 3), which turns an error in RGB into the one that counts."""
    targets: list[Tensor]
    """One for each of the network's predictions."""

    def part(self, first: int, step: int) -> "Batch":
        return Batch(self.given[first::step], self.weight[first::step], [each[first::step] for each in self.targets])


class _Chunk:
    """The samples of a few steps, by each of the three degradations."""

    def __init__(self, crops: Crops, recipe: Recipe, index: int, device: torch.device) -> None:
        self.crops, self.settings, self.random = crops, recipe.noise, np.random.default_rng([recipe.seed, 1, index])
        self.generator = torch.Generator(device).manual_seed(int(self.random.integers(2**62)))

    def take(self, count: int) -> list[Tensor]:
        crops = self.crops.take(count, self.random)
        large, *ready = (
            torch.from_numpy(crop).to(self.generator.device).float() / np.iinfo(crop.dtype).max for crop in crops
        )
        return [augmented(large, self.crops.data, self.generator), *ready]

    def for_cameras(self, model: RawNetwork, total: int) -> Batch:
        """Clean and noisy samples are weighted to count about alike."""
        cameras, parts = int(total * self.settings.camera + self.random.random()), []
        for degrade, count in ((camera_pairs, cameras), (gaussian_pairs, total - cameras)):
            if count:
                pairs = degrade(self.take(count)[0], model.scale, self.settings, Dice(count, self.generator))
                noisy, clean, shot, read, view = pairs
                weight = view / (Stabiliser.for_noise(shot, read).sigma[:, 0] + 0.01).sqrt()
                parts.append((model.encode(noisy, shot, read), weight, model.encode_target(clean, shot, read)))
        given, weight, target = (torch.cat(halves) for halves in zip(*parts, strict=True))
        return Batch(given, weight, [target])

    def for_task(self, model: RawNetwork, task: Task, total: int) -> Batch:
        """Eq. 16 to 18."""
        large, generator = self.take(total)[0], self.generator
        pictures, zero = {model.scale: large, 1: downscale(large, model.scale)}, large.new_zeros(total, 1, 1, 1)
        if task.noise_model == "gp" and not self.crops.linear:
            camera = Camera.drawn(total, generator)
            pictures = {scale: unprocess(picture, camera) for scale, picture in pictures.items()}
        shot, read = (
            draw_noise(total, generator) if task.noise_model == "gp" else (zero, zero + (task.sigma / 255) ** 2)
        )
        noisy = (
            add_noise(mosaic(pictures[1]), shot, read, generator) if "noisy" in task.in_type else mosaic(pictures[1])
        )
        targets = [
            F.pixel_unshuffle(mosaic(pictures[scale]), 2) if kind == "raw" else pictures[scale]
            for kind, scale in model.config.outputs
        ]
        return Batch(model.encode(noisy, shot, read), torch.eye(3, device=zero.device).expand(total, 3, 3), targets)

    def for_pictures(self, total: int) -> Batch:
        large, *ready = self.take(total)
        small = ready[0] if ready else (255 * downscale(large, self.crops.scale) + 0.5).floor() / 255
        if self.settings.jpeg:
            small = torch.cat([self._compressed(each, *self.settings.jpeg) for each in small.cpu().split(1)]).to(large)
        return Batch(small, large.new_tensor(_LUMA_CHROMA).expand(total, 3, 3) * 10, [large])

    def _compressed(self, picture: Tensor, least: int, most: int) -> Tensor:
        """The grid of blocks may start anywhere, as in a picture that was cropped or turned."""
        (y, x), quality = self.random.integers(16, size=2), int(self.random.integers(least, most + 1))
        padded = np.pad(as_bytes(picture), ((y, 0), (x, 0), (0, 0)), "symmetric")
        return as_batch(through_jpeg(padded, quality, self.random.random() < 0.75)[y:, x:])


def _from_own_stream(make: Callable[[int], Batch], device: torch.device) -> Callable[[int], Batch]:
    """So that making samples never waits for the steps that are queued on the device."""
    user, streams = torch.cuda.current_stream(device), [torch.cuda.Stream(device) for _ in range(_CUDA_THREADS)]

    torch.eye(3, device=device).inverse()  # PyTorch's first use of linear algebra fails if threads race to it.

    def made(index: int) -> Batch:
        with torch.cuda.stream(stream := streams[index % len(streams)]):
            batch = make(index)
        stream.synchronize()
        for tensor in batch.given, batch.weight, *batch.targets:
            tensor.record_stream(user)
        return batch

    return made


def batches(crops: Crops, model: Network, recipe: Recipe, first: int, device: torch.device) -> Generator[Batch]:
    """From step `first` on, made ahead in other threads."""
    size, cuda = recipe.data.batch, device.type == "cuda"
    steps = max((_CUDA_CHUNK_PIXELS if cuda else _CHUNK_PIXELS) // (size * crops.side**2), math.ceil(8 / size))

    def make(index: int) -> Batch:
        chunk = _Chunk(crops, recipe, index, device)
        if not isinstance(model, RawNetwork):
            return chunk.for_pictures(steps * size)
        return (
            chunk.for_task(model, recipe.task, steps * size) if recipe.task else chunk.for_cameras(model, steps * size)
        )

    start, skipped = divmod(first, steps)
    work, threads = (_from_own_stream(make, device), _CUDA_THREADS) if cuda else (make, 1)
    with ThreadPoolExecutor(threads, initializer=torch.set_num_threads, initargs=(torch.get_num_threads(),)) as pool:
        coming = deque(pool.submit(work, start + i) for i in range(threads))
        for index in itertools.count(start + threads):
            ready = coming.popleft().result()
            coming.append(pool.submit(work, index))
            yield from (ready.part(step, steps) for step in range(skipped, steps))
            skipped = 0
