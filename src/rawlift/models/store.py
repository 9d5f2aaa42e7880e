"""The weights file: half-precision tensors, the architecture's config and how it was trained."""

import functools
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch
from torch import nn

from rawlift.errors import ModelError, UsageError
from rawlift.files.settings import validate_settings
from rawlift.files.tensors import read_tensors, write_tensors
from rawlift.models.catalogue import FAMILIES, find_weights
from rawlift.models.config import Config
from rawlift.models.uddsformer import UDDSFormer


def save_model(model: UDDSFormer, path: Path, training: Mapping[str, Any]) -> None:
    arrays = {name: tensor.half().cpu().numpy() for name, tensor in model.state_dict().items()}
    description = {"architecture": "uddsformer", "config": asdict(model.config), "training": training}
    write_tensors(path, "weights", arrays, description)


def load_model(name: str | Path) -> UDDSFormer:
    """A trained network, from a shipped name such as "fast-x2" or from a file."""
    path = find_weights(name)
    arrays, description = read_tensors(path, "weights")
    try:
        with torch.random.fork_rng(devices=[]):
            model = UDDSFormer(validate_settings(description["config"], Config))
        model.load_state_dict({key: torch.from_numpy(array) for key, array in arrays.items()})
    except (KeyError, UsageError, RuntimeError) as error:
        raise ModelError(f"{path}: its tensors and its config do not make a network") from error
    return model.eval()


_load_shipped = functools.cache(load_model)


def resolve_model(model: str | Path | nn.Module, scale: int | None) -> UDDSFormer:
    """The network that a `model` argument names, checked against the scale if there is one."""
    if scale not in (None, 1, 2, 4):
        raise UsageError(f"the scale must be 1, 2 or 4, not {scale}")
    if isinstance(model, str) and model.lower() in FAMILIES:
        return _load_shipped(f"{model.lower()}-x{int(scale or 1)}")
    network, name = (model, "the model") if isinstance(model, nn.Module) else (load_model(model), model)
    if not isinstance(network, UDDSFormer) or network.config.factor == 1:
        raise UsageError(f"{name} does not turn a mosaic into RGB")
    if scale not in (None, network.scale):
        raise UsageError(f"{name} is for scale {network.scale}, not {scale}")
    return network
