"""Low-precision weights from ordinary ones: a run whose recipe follows the one that made them."""

from dataclasses import replace
from pathlib import Path

from rawlift.errors import UsageError, require
from rawlift.files.settings import validate_settings
from rawlift.models.catalogue import describe_weights, find_weights, member
from rawlift.training.recipe import Data, Recipe, Schedule

_STEPS = 400


def quantising_recipe(
    model: str,
    bits: str,
    output: Path,
    photos: Path | None = None,
    validation: Path | None = None,
    steps: int | None = None,
) -> Recipe:
    """Without photos it calibrates on pictures that it makes, and by default does not tune."""
    path = find_weights(member(model))
    require(path.suffix.lower() != ".onnx", f"{path}: is an exported graph; name the weights that it came from")
    require(not (output.exists() and output.samefile(path)), f"{output}: is the source, which is never written to")
    try:
        made = validate_settings(describe_weights(path)["training"]["recipe"], Recipe)
    except (KeyError, TypeError, UsageError):
        made = Recipe("", Data(None), start="unknown", steps=1)
    source, held_out = (None if folder is None else str(folder) for folder in (photos, validation))
    data = Data(source, validation=held_out, crop=made.data.crop, batch=min(made.data.batch, 4))
    return Recipe(
        str(output),
        replace(data, synthetic=0) if photos else data,  # Drawn gratings would stretch the ranges far past a photo's.
        task=made.task,
        bits=bits.upper(),
        start=path.stem if member(model).lower() == path.stem else str(path),
        steps=(_STEPS if photos else 0) if steps is None else steps,
        validations=4,
        keep="best" if validation else "last",
        loss=made.loss,
        noise=replace(made.noise, noiseless=0),  # So would a mosaic with no noise, which no sensor gives.
        optimiser=Schedule(rate=2e-4, warmup=10, weight_decay=0, average=0.98),
    )
