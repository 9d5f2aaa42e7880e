"""The file from which an interrupted run goes on."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import torch

from rawlift.errors import ModelError, UsageError
from rawlift.files.settings import validate_settings
from rawlift.files.tensors import read_tensors, write_tensors
from rawlift.training.optimiser import Optimiser
from rawlift.training.recipe import Recipe


@dataclass
class Progress:
    steps: int = 0
    seconds: float = 0
    curve: list[dict[str, float]] = field(default_factory=list)
    """The step and the scores of each validation."""


def _identity(recipe: Recipe) -> dict[str, Any]:
    """What must not change within a run. The budget, the data and the rate may."""
    model = recipe.model and asdict(recipe.model)
    return json.loads(json.dumps({"model": model, "start": recipe.start, "method": recipe.optimiser.method}))


def save_checkpoint(path: Path, recipe: Recipe, optimiser: Optimiser, progress: Progress) -> None:
    arrays = {name: tensor.cpu().numpy() for name, tensor in optimiser.state.items()}
    write_tensors(path, "checkpoint", arrays, {"run": _identity(recipe), "progress": asdict(progress)})


def load_checkpoint(path: Path, recipe: Recipe, optimiser: Optimiser) -> Progress:
    arrays, description = read_tensors(path, "checkpoint")
    for key, value in _identity(recipe).items():
        if description["run"][key] != value:
            raise UsageError(f"{path}: belongs to a run with another {key} (--overwrite starts afresh)")
    if {name: array.shape for name, array in arrays.items()} != {name: t.shape for name, t in optimiser.state.items()}:
        raise ModelError(f"{path}: does not fit the recipe's network (--overwrite starts afresh)")
    for name, tensor in optimiser.state.items():
        tensor.copy_(torch.from_numpy(arrays[name]))
    return validate_settings(description["progress"], Progress)
