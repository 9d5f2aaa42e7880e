"""The file from which an interrupted run goes on."""

from dataclasses import asdict, dataclass, field
from pathlib import Path

import torch

from rawlift.errors import ModelError, UsageError
from rawlift.files.settings import validate_settings
from rawlift.files.tensors import read_tensors, write_tensors
from rawlift.models.cfat_config import CFATConfig
from rawlift.models.config import Config
from rawlift.training.optimiser import Optimiser
from rawlift.training.recipe import Recipe
from rawlift.training.task import Task


@dataclass
class Progress:
    steps: int = 0
    seconds: float = 0
    curve: list[dict[str, float]] = field(default_factory=list)
    """The step and the scores of each validation."""
    losses: list[dict[str, float]] = field(default_factory=list)

    @property
    def points(self) -> list[dict[str, float]]:
        """Losses and scores, by step."""
        rows: dict[float, dict[str, float]] = {}
        for point in [*self.losses, *self.curve]:
            rows[point["step"]] = rows.get(point["step"], {}) | point | {"step": int(point["step"])}
        return [rows[step] for step in sorted(rows)]


@dataclass(frozen=True)
class _Identity:
    """What must not change within a run. The budget, the data and the rate may."""

    model: Config | None
    start: str | None
    method: str
    cfat: CFATConfig | None = None
    task: Task | None = None
    bits: str | None = None
    keep: str = "last"

    @classmethod
    def of(cls, recipe: Recipe) -> "_Identity":
        return cls(
            recipe.model, recipe.start, recipe.optimiser.method, recipe.cfat, recipe.task, recipe.bits, recipe.keep
        )


def save_checkpoint(path: Path, recipe: Recipe, optimiser: Optimiser, progress: Progress) -> None:
    arrays = {name: tensor.cpu().numpy() for name, tensor in optimiser.state.items()}
    write_tensors(path, "checkpoint", arrays, {"run": asdict(_Identity.of(recipe)), "progress": asdict(progress)})


def load_checkpoint(path: Path, recipe: Recipe, optimiser: Optimiser) -> Progress:
    arrays, description = read_tensors(path, "checkpoint")
    stored = validate_settings(description["run"], _Identity)
    for key, value in vars(_Identity.of(recipe)).items():
        if getattr(stored, key) != value:
            raise UsageError(f"{path}: belongs to a run with another {key} (--overwrite starts afresh)")
    if {name: array.shape for name, array in arrays.items()} != {name: t.shape for name, t in optimiser.state.items()}:
        raise ModelError(f"{path}: does not fit the recipe's network (--overwrite starts afresh)")
    for name, tensor in optimiser.state.items():
        tensor.copy_(torch.from_numpy(arrays[name]))
    return validate_settings(description["progress"], Progress)
