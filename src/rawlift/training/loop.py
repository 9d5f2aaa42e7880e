"""Taking a run to the end of its budget."""

import ctypes
import platform
import time
from collections.abc import Callable
from contextlib import closing

import torch

from rawlift.files.tables import write_csv
from rawlift.training.batches import batches
from rawlift.training.run import Run

Report = Callable[[str, float], None]
_SAVE_SECONDS = 60
_LOSS_POINTS = 100


def keep_freed_memory() -> None:
    """Stop glibc from giving each step's tensors back to the system, since fresh pages cost more than the step."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_max, libc = -1, -4, ctypes.CDLL(None)
        libc.mallopt(trim_threshold, 2**31 - 1)
        libc.mallopt(mmap_max, 0)


def _save(run: Run, logged: bool) -> None:
    if run.team.rank == 0:
        run.save()
        if logged:
            write_csv(run.output.with_name(f"{run.output.name}.csv"), run.progress.points, overwrite=True)


def complete(run: Run, report: Report = lambda label, share: None, logged: bool = True) -> None:
    """Under `torchrun`, the first process validates and writes."""
    if run.team.gather(run.share == 1 and run.progress.steps > 0 and run.output.exists())[0]:
        return
    run.prepare()
    keep_freed_memory()
    progress, validations, losses = run.progress, run.recipe.validations, []
    first, saved = progress.steps, time.monotonic()
    with (
        torch.random.fork_rng(devices=[]),
        closing(batches(run.crops, run.model, run.recipe, first, run.device)) as coming,
    ):
        while (before := run.share) < 1:
            began = time.monotonic()
            losses.append(run.step(next(coming)))
            if progress.steps > first + 1:  # The first step may have to compile the kernels.
                progress.seconds += float(run.team.average(torch.tensor(time.monotonic() - began)))
            if int(run.share * _LOSS_POINTS) > int(before * _LOSS_POINTS):
                progress.losses.append(
                    {"step": progress.steps, "loss": float(run.team.average(torch.stack(losses).mean()))}
                )
                losses.clear()
            if run.held_out and int(run.share * validations) > int(before * validations):
                run.validate()
            if began >= saved + _SAVE_SECONDS:
                _save(run, logged)
                saved = began
            report(f"Step {progress.steps}", run.share)
    _save(run, logged)
