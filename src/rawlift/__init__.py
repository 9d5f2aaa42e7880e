"""Turn a noisy Bayer RAW into a clean, optionally enlarged picture."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from rawlift.errors import InputError, ModelError, OutputError, RawliftError, UsageError
from rawlift.sensor.noise import Noise

if TYPE_CHECKING:
    from rawlift.models.cfat_layers import TriangularAttention
    from rawlift.models.presets import create_model
    from rawlift.models.store import load_model
    from rawlift.pipeline.develop import develop
    from rawlift.pipeline.restore import restore
    from rawlift.pipeline.upscale import upscale
    from rawlift.sensor.estimate import estimate_noise

__all__ = [
    "InputError",
    "ModelError",
    "Noise",
    "OutputError",
    "RawliftError",
    "TriangularAttention",
    "UsageError",
    "create_model",
    "develop",
    "estimate_noise",
    "load_model",
    "restore",
    "upscale",
]

# Imported on first use, because PyTorch takes a second to load.
_HOMES = {
    "TriangularAttention": "models.cfat_layers",
    "create_model": "models.presets",
    "develop": "pipeline.develop",
    "estimate_noise": "sensor.estimate",
    "load_model": "models.store",
    "restore": "pipeline.restore",
    "upscale": "pipeline.upscale",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'rawlift' has no attribute {name!r}")
    return getattr(import_module(f"rawlift.{_HOMES[name]}"), name)
