"""Running a recipe."""

import copy
import ctypes
import logging
import platform
import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import asdict
from pathlib import Path

import numpy as np
from torch import Tensor

from rawlift.analysis.protocols import Protocol, score
from rawlift.errors import ModelError, OutputError
from rawlift.files.settings import read_settings
from rawlift.models.store import save_model
from rawlift.pipeline.devices import compiled, find_device, half_precision
from rawlift.pipeline.restore import restore
from rawlift.training.checkpoint import Progress, load_checkpoint, save_checkpoint
from rawlift.training.crops import Crops, load_photos
from rawlift.training.optimiser import Optimiser
from rawlift.training.recipe import Recipe
from rawlift.training.samples import Batch, batches
from rawlift.training.start import starting_model

_log = logging.getLogger(__name__)
_SAVE_SECONDS = 60


def loss_of(output: Tensor, batch: Batch) -> Tensor:
    """The mean over the samples of their weighted root-mean-square error."""
    error = (output - batch.target).flatten(2)
    squares = (error @ error.mT * (batch.weight.mT @ batch.weight)).sum((1, 2))
    return (squares / error[0].numel() + 1e-8).sqrt().mean()


def keep_freed_memory() -> None:
    """Stop glibc from giving each step's tensors back to the system, since fresh pages cost more than the step."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_max, libc = -1, -4, ctypes.CDLL(None)
        libc.mallopt(trim_threshold, 2**31 - 1)
        libc.mallopt(mmap_max, 0)


class Run:
    """A recipe's network, data and optimiser, at its checkpoint if it has one."""

    def __init__(self, path: Path, device: str | None = None, overwrite: bool = False) -> None:
        self.recipe = recipe = read_settings(path, Recipe)
        self.device, self.output = find_device(device), path.parent / recipe.output
        self.checkpoint = self.output.parent / f"{self.output.name}.checkpoint"
        self.protocols = {name: Protocol.named(name) for name in recipe.data.protocols}
        self.model, self.history = starting_model(recipe, path.parent)
        self.averaged = copy.deepcopy(self.model)
        self.optimiser, self.progress = Optimiser(self.model.to(self.device), recipe.optimiser), Progress()
        self.network = compiled(self.model, self.device)
        if self.checkpoint.exists() and not overwrite:
            self.progress = load_checkpoint(self.checkpoint, recipe, self.optimiser)
            _log.info("Resuming at step %d", self.progress.steps)
        elif self.output.exists() and not overwrite:
            raise OutputError(f"{self.output}: already exists (--overwrite replaces it)")
        data, scale = recipe.data, self.model.scale
        self.crops = Crops(path.parent / data.photos, data.crop, scale, data.synthetic, recipe.seed)
        held_out = data.validation and load_photos(path.parent / data.validation, 8 * scale, np.random.default_rng(0))
        self.held_out = held_out or []

    @property
    def share(self) -> float:
        return min(self.recipe.share(self.progress.steps, self.progress.seconds), 1)

    def step(self, batch: Batch) -> None:
        with half_precision(self.device):
            output = self.network(batch.packed)
        self.optimiser.step(loss_of(output.float(), batch), self.progress.steps + 1, self.share)
        self.progress.steps += 1

    def validate(self) -> None:
        self.averaged.load_state_dict(self.optimiser.averaged())
        device = str(self.device)
        scores = {
            name: round(
                score(
                    self.held_out,
                    protocol,
                    lambda x, noise: restore(x, noise=noise, model=self.averaged, device=device),
                    self.model.scale,
                ),
                3,
            )
            for name, protocol in self.protocols.items()
        }
        self.progress.curve.append({"step": self.progress.steps, **scores})
        _log.info("Step %d: %s", self.progress.steps, ", ".join(f"{name} {db:.3f} dB" for name, db in scores.items()))

    def save(self) -> None:
        if not self.optimiser.state["values"].isfinite().all():
            raise ModelError(f"training diverged by step {self.progress.steps}; lower the optimiser's rate")
        save_checkpoint(self.checkpoint, self.recipe, self.optimiser, self.progress)
        self.averaged.load_state_dict(self.optimiser.averaged())
        photos = {"count": len(self.crops.photos), "pixels": sum(photo.size // 3 for photo in self.crops.photos)}
        record = {"recipe": asdict(self.recipe), "photos": photos, **asdict(self.progress), "start": self.history}
        save_model(self.averaged, self.output, record)


def train(
    recipe: str | Path,
    *,
    device: str | None = None,
    overwrite: bool = False,
    progress: Callable[[str, float], None] = lambda label, share: None,
) -> Path:
    """Run a recipe to the end of its budget, from its checkpoint if it has one. Returns the weights file."""
    run, saved = Run(Path(recipe), device, overwrite), time.monotonic()
    first = run.progress.steps
    keep_freed_memory()
    with closing(batches(run.crops, run.model, run.recipe, first, run.device)) as coming:
        while run.share < 1:
            began, stage = time.monotonic(), int(run.share * run.recipe.validations)
            run.step(next(coming))
            if run.progress.steps > first + 1:  # The first step may have to compile the kernels.
                run.progress.seconds += time.monotonic() - began
            if run.held_out and int(run.share * run.recipe.validations) > stage:
                run.validate()
            if began >= saved + _SAVE_SECONDS:
                run.save()
                saved = began
            progress(f"Step {run.progress.steps}", run.share)
    run.save()
    return run.output
