"""The paper's networks, by name."""

from dataclasses import replace
from typing import Any

from rawlift.errors import ModelError
from rawlift.models.config import Config, Group
from rawlift.models.uddsformer import UDDSFormer

_ENLARGING = {2: Config(), 4: Config(groups=(Group(factor=4), Group()))}
PRESETS = {
    "uddsformer-v1": {1: Config(groups=(Group(factor=1), Group(factor=1)))},
    "uddsformer-v2": {scale: replace(config, noise="none") for scale, config in _ENLARGING.items()},
    "uddsformer-v3": {1: Config(groups=(Group(factor=1), Group()))},
    "uddsformer-v4": _ENLARGING,
}


def create_model(name: str, scale: int | None = None, **changes: Any) -> UDDSFormer:
    """An untrained network, at its smallest scale unless told otherwise. `changes` replace fields of its `Config`."""
    if name not in PRESETS:
        raise ModelError(f"{name}: no such architecture; there are {', '.join(PRESETS)}")
    configs = PRESETS[name]
    if scale is not None and scale not in configs:
        raise ModelError(f"{name}: no scale {scale}; it has {' and '.join(map(str, configs))}")
    return UDDSFormer(replace(configs[scale or min(configs)], **changes))
