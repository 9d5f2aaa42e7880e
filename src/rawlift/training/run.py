"""One run: a recipe's network, data and optimiser."""

import copy
import logging
from collections import deque
from collections.abc import Callable
from contextlib import closing
from dataclasses import asdict
from functools import cached_property
from itertools import islice
from pathlib import Path

import torch
from torch import Tensor

from rawlift.analysis.evaluate import mean_psnr, trials
from rawlift.analysis.methods import of_network
from rawlift.analysis.protocols import Protocol
from rawlift.errors import ModelError, OutputError, require
from rawlift.files.datasets import Entry, Photo, find_set, pair_folders, read_entry
from rawlift.models.store import save_model
from rawlift.models.uddsformer import UDDSFormer
from rawlift.ops import current_backend, use_backend
from rawlift.pipeline.devices import compile_blocks, compiles, find_device, precision
from rawlift.pipeline.team import Team
from rawlift.training.batches import Batch, batches
from rawlift.training.calibration import calibrate
from rawlift.training.checkpoint import Progress, load_checkpoint, save_checkpoint
from rawlift.training.crops import Crops
from rawlift.training.optimiser import Optimiser
from rawlift.training.photos import load_photos
from rawlift.training.recipe import Recipe
from rawlift.training.replay import Replay
from rawlift.training.start import starting_model
from rawlift.training.synthetic import made_photos

_log = logging.getLogger(__name__)
_CALIBRATION_SAMPLES = 32


def loss_of(output: Tensor, target: Tensor, weight: Tensor, kind: str = "rms") -> Tensor:
    """The mean absolute error, or the mean over the samples of their weighted root-mean-square error."""
    error = (output - target).flatten(2)
    if kind == "l1":
        return error.abs().mean()
    error = weight @ error if error.shape[1] == 3 else error
    return (error.square().mean((1, 2)) + 1e-8).sqrt().mean()


class Run:
    """At its checkpoint, if it has one. The recipe's paths start from `folder`."""

    def __init__(
        self,
        recipe: Recipe,
        folder: Path,
        device: str | None = None,
        overwrite: bool = False,
        team: Team = Team(),  # noqa: B008
    ) -> None:
        self.recipe, self.folder, self.team, self.device = recipe, folder, team, find_device(team.device(device))
        self.output = folder / recipe.output
        self.checkpoint = self.output.parent / f"{self.output.name}.checkpoint"
        require(recipe.data.batch % team.size == 0, f"batch must be a multiple of the {team.size} processes")
        self.model, self.history, self._uncalibrated = starting_model(recipe, folder)
        self.averaged = copy.deepcopy(self.model).to(self.device).eval()
        self.method = of_network(self.output.stem, self.averaged, str(self.device))
        self.protocols = list(map(Protocol, recipe.protocols(self.method.takes_rgb)))
        for protocol in self.protocols:
            self.method.check(protocol)
        self.optimiser, self.progress = Optimiser(self.model.to(self.device), recipe.optimiser), Progress()
        if recipe.keep == "best":
            self.optimiser.state["best"] = self.optimiser.state["average"].clone()
        if team.rank == 0 and self.checkpoint.exists() and not overwrite:
            self.progress = load_checkpoint(self.checkpoint, recipe, self.optimiser)
            self._uncalibrated = False
            if self.share < 1:
                _log.info("Resuming at step %d", self.progress.steps)
        elif team.rank == 0 and self.output.exists() and not overwrite:
            raise OutputError(f"{self.output}: already exists (--overwrite replaces it)")

    @cached_property
    def crops(self) -> Crops:
        data, scale, seed = self.recipe.data, self.model.scale, self.recipe.seed
        if data.photos is None:
            return Crops(made_photos(data.crop * scale, seed), data, scale, seed)
        if data.small:
            entries = pair_folders(self.folder / data.photos, self.folder / data.small, scale)
        else:
            entries = [Entry(entry.path) for entry in find_set(self.folder / data.photos, scale)]
        crops = Crops(load_photos(entries, scale, self.output.parent), data, scale, seed)
        task = self.recipe.task
        require(not crops.linear or bool(task and task.noise_model == "gp"), "camera-linear photos need a gp [task]")
        return crops

    @cached_property
    def held_out(self) -> list[Photo]:
        folder, scale = self.recipe.data.validation, self.model.scale
        if folder is None or self.team.rank:
            return []
        entries = find_set(self.folder / folder, scale)
        return [_centre(read_entry(entry, scale), self.recipe.data.validation_crop, scale) for entry in entries]

    def prepare(self) -> None:
        """Read all the data, so that a fault shows before the first step; calibrate; and agree on the start."""
        for turn in (True, False):  # One process of each machine writes the cache, if there is to be one.
            if (self.team.local_rank == 0) == turn:
                self.crops  # noqa: B018
            self.team.gather(None)
        for protocol in self.protocols:
            deque(trials(self.held_out, protocol, self.model.scale), 0)
        state = self.optimiser.state
        if self._uncalibrated and self.team.rank == 0:
            with closing(batches(self.crops, self.model, self.recipe, 0, self.device)) as coming:
                some = list(islice(coming, -(-_CALIBRATION_SAMPLES // self.recipe.data.batch)))
            calibrate(self.model, [batch.given for batch in some], lambda: sum(float(self._loss(b)) for b in some))
            for name in state.keys() & {"average", "best"}:
                state[name].copy_(state["values"])
            if self.held_out:
                self.validate()
        self.progress = self.team.gather(self.progress)[0]
        for tensor in state.values():
            self.team.follow_first(tensor)

    @property
    def share(self) -> float:
        return min(self.recipe.share(self.progress.steps, self.progress.seconds), 1)

    def _loss(self, batch: Batch) -> Tensor:
        recipe, model = self.recipe, self.model
        with precision(self.device):
            outputs = model.predictions(batch.given) if isinstance(model, UDDSFormer) else [model(batch.given)]
        switches = recipe.task.switches(model.config) if recipe.task and isinstance(model, UDDSFormer) else [True]
        terms = zip(outputs, batch.targets, switches, strict=True)
        return torch.stack(
            [loss_of(y.float(), target, batch.weight, recipe.loss) for y, target, on in terms if on]
        ).sum()

    def _gradient(self, given: Tensor, weight: Tensor, *targets: Tensor) -> tuple[Tensor, Tensor]:
        loss = self._loss(Batch(given, weight, list(targets)))
        return self.optimiser.gradient(loss), loss.detach()

    @cached_property
    def _halves(self) -> tuple[Callable[..., tuple[Tensor, Tensor]], Callable[..., None]]:
        """Of a step: before and after the processes share their gradients."""
        if not compiles(self.device):
            return self._gradient, self.optimiser.step
        self.optimiser.align()
        compile_blocks(self.model)
        return Replay(self._gradient, self.device), Replay(self.optimiser.step, self.device)

    def step(self, batch: Batch) -> Tensor:
        """Learn from this process's share of a batch, and return its loss."""
        team, progress, (measure, update) = self.team, self.progress, self._halves
        torch.manual_seed((self.recipe.seed << 32) + progress.steps * team.size + team.rank)  # For stochastic depth.
        given, weight, targets = batch.part(team.rank, team.size)
        gradient, loss = measure(given, weight, *targets)
        update(team.average(gradient), self.optimiser.factors(progress.steps + 1, self.share))
        progress.steps += 1
        return loss.clone()

    def validate(self) -> None:
        self.averaged.load_state_dict(self.optimiser.unflatten("average"))
        curve, first = self.progress.curve, self.protocols[0].name
        with use_backend("bfloat16" if compiles(self.device) else current_backend()):  # Too brief to compile for.
            scores = {each.name: round(mean_psnr(self.held_out, each, self.method), 3) for each in self.protocols}
        if self.recipe.keep == "best" and all(scores[first] > point.get(first, 0) for point in curve):
            self.optimiser.state["best"].copy_(self.optimiser.state["average"])
        curve.append({"step": self.progress.steps, **scores})
        _log.info("Step %d: %s", self.progress.steps, ", ".join(f"{name} {db:.3f} dB" for name, db in scores.items()))

    def finished(self) -> None:
        """Put the weights that the run keeps into `averaged`."""
        if not self.optimiser.state["values"].isfinite().all():
            raise ModelError(f"training diverged by step {self.progress.steps}; lower the optimiser's rate")
        best = self.recipe.keep == "best" and self.progress.curve
        self.averaged.load_state_dict(self.optimiser.unflatten("best" if best else "average"))

    def save(self) -> None:
        self.finished()
        save_checkpoint(self.checkpoint, self.recipe, self.optimiser, self.progress)
        photos, progress = self.crops.photos, self.progress
        sizes = {"count": len(photos), "pixels": sum(photo.pixels.size // 3 for photo in photos)}
        spent = {"steps": progress.steps, "seconds": progress.seconds, "curve": progress.curve}
        save_model(
            self.averaged, self.output, {"recipe": asdict(self.recipe), "photos": sizes, **spent, "start": self.history}
        )


def _centre(photo: Photo, side: int | None, scale: int) -> Photo:
    if side is None:
        return photo
    y, x = (max(size - side, 0) // 2 // scale * scale for size in photo.pixels.shape[:2])
    return photo._replace(pixels=photo.pixels[y : y + side, x : x + side].copy(), small=None)
