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
from rawlift.models.cfat import CFAT
from rawlift.models.cfat_config import CFATConfig
from rawlift.models.config import Config
from rawlift.models.network import Network, RawNetwork, RGBNetwork
from rawlift.models.presets import build
from rawlift.models.uddsformer import UDDSFormer

Model = str | Path | nn.Module
"""A family, a shipped name, a weights or ONNX file, or a network."""

_CONFIGS = {"uddsformer": Config, "cfat": CFATConfig}


def describe_network(model: Network) -> dict[str, Any]:
    return {"architecture": model.architecture, "config": asdict(model.config)}


def read_config(description: Mapping[str, Any]) -> Config | CFATConfig:
    return validate_settings(description["config"], _CONFIGS[description["architecture"]])


def save_model(model: Network, path: Path, training: Mapping[str, Any]) -> None:
    arrays = {name: tensor.half().cpu().numpy() for name, tensor in model.state_dict().items()}
    write_tensors(path, "weights", arrays, describe_network(model) | {"training": training})


def load_weights(name: str | Path) -> UDDSFormer | CFAT:
    path = find_weights(name)
    arrays, description = read_tensors(path, "weights")
    try:
        with torch.random.fork_rng(devices=[]):
            model = build(read_config(description))
        model.load_state_dict({key: torch.from_numpy(array) for key, array in arrays.items()})
    except (KeyError, UsageError, RuntimeError) as error:
        raise ModelError(f"{path}: its tensors and its config do not make a network") from error
    return model.eval()


def load_model(name: str | Path) -> Network:
    """A trained network, from a shipped name such as "fast-x2", a weights file or an exported ONNX file."""
    if Path(name).suffix.lower() != ".onnx":
        return load_weights(name)
    from rawlift.models.exported import load_exported

    return load_exported(find_weights(name), read_config)


_load_shipped = functools.cache(load_weights)


def resolve(model: Model, scale: int | None) -> Network:
    """The network that a `model` argument names, checked against the scale if there is one."""
    if isinstance(model, str) and (family := model.lower()) in FAMILIES:
        scales = FAMILIES[family]
        if scale not in (None, *scales):
            raise UsageError(f"the scale must be {scales[0]}, {scales[1]} or {scales[2]}, not {scale}")
        return _load_shipped(f"{family}-x{int(scale or scales[0])}")
    network = model if isinstance(model, nn.Module) else load_model(model)
    if not isinstance(network, Network):
        raise UsageError("the model is not one of rawlift's networks")
    if scale not in (None, network.scale):
        raise UsageError(f"{_name(model)} is for scale {network.scale}, not {scale}")
    return network


def _name(model: Model) -> str:
    return "the model" if isinstance(model, nn.Module) else str(model)


def resolve_raw(model: Model, scale: int | None, allow_mosaic: bool = False) -> RawNetwork:
    network = resolve(model, scale)
    if not isinstance(network, RawNetwork) or (network.config.gives_mosaic and not allow_mosaic):
        raise UsageError(f"{_name(model)} does not turn a mosaic into RGB")
    return network


def resolve_rgb(model: Model, scale: int | None) -> RGBNetwork:
    if not isinstance(network := resolve(model, scale), RGBNetwork):
        raise UsageError(f"{_name(model)} takes a mosaic, not a picture; it is for `develop`")
    return network
