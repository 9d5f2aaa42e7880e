"""The network that a run begins with."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch import nn

from rawlift.errors import require
from rawlift.models.catalogue import describe_weights, find_weights, shipped
from rawlift.models.cfat import CFAT
from rawlift.models.cfat_config import CFATConfig
from rawlift.models.config import Config
from rawlift.models.network import Network
from rawlift.models.presets import build
from rawlift.models.store import load_weights
from rawlift.models.uddsformer import UDDSFormer
from rawlift.training.recipe import Recipe


@torch.no_grad()
def inherit(model: Network, parent: Network) -> None:
    """Copy what fits. New channels and units start without effect, and a new LAU as plain enlargement."""
    known = parent.state_dict()
    for name, tensor in model.state_dict().items():
        source, grows = known.get(name), name.startswith(("stem.", "groups."))
        if source is None:
            if re.fullmatch(r"groups\..*\.(second|project|contract|conv|body\.[13])\.weight", name):
                tensor.zero_()
            elif re.fullmatch(r"upsamplers\.\d+\.refine\.\d\.weight", name):
                nn.init.dirac_(tensor, len(tensor) // tensor.shape[1])
        elif source.shape == tensor.shape:
            if not name.startswith("head.") or model.config.groups[:-1] == parent.config.groups[:-1]:
                tensor.copy_(source)
        elif grows and all(a <= b for a, b in zip(source.shape, tensor.shape, strict=True)):
            tensor[: len(source)] = 0
            tensor[tuple(map(slice, source.shape))] = source


def network_config(recipe: Recipe, inherited: Config | CFATConfig | None) -> Config | CFATConfig:
    config = recipe.model or recipe.cfat or inherited or Config()
    require(not inherited or type(inherited) is type(config), f"{recipe.start} is a network of the other family")
    if isinstance(config, Config):
        config = recipe.task.shape(config) if recipe.task else config
        plain = len(config.stages) == 1 and not config.gives_mosaic
        require(plain or bool(recipe.task), "a network that predicts a mosaic, or has stages, needs a [task]")
        require(not recipe.data.small and not recipe.noise.jpeg, "data.small and noise.jpeg are for CFAT")
        multiple = 2 * config.window
    else:
        require(not recipe.task, "a [task] is for UDDSFormer")
        multiple = config.multiple
    require(recipe.data.crop % multiple == 0, f"crop must be a multiple of {multiple}")
    return replace(config, bits=recipe.bits or config.bits or (inherited.bits if inherited else None))


def starting_model(recipe: Recipe, folder: Path) -> tuple[UDDSFormer | CFAT, dict[str, Any] | None, bool]:
    """The network, how the weights that it inherits were trained, and whether it needs calibrating."""
    parent, history = None, None
    if recipe.start is not None:
        path = find_weights(recipe.start if recipe.start.lower() in shipped() else folder / recipe.start)
        parent, history = load_weights(path), describe_weights(path).get("training")
    config = network_config(recipe, parent.config if parent else None)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(recipe.seed)
        model = build(config)
    if parent:
        inherit(model, parent)
        if isinstance(model, UDDSFormer) and config.bits and not parent.config.bits:
            model.adapt_float_weights()
    return model, history, bool(config.bits) and (not parent or parent.config != config)
