"""The network that a run begins with."""

import re
from pathlib import Path
from typing import Any

import torch
from torch import nn

from rawlift.errors import require
from rawlift.models.catalogue import describe_weights, find_weights, shipped
from rawlift.models.store import load_model
from rawlift.models.uddsformer import UDDSFormer
from rawlift.training.recipe import Recipe


@torch.no_grad()
def inherit(model: UDDSFormer, parent: UDDSFormer) -> None:
    """Copy what fits. New channels and units start without effect, and a new LAU as plain enlargement."""
    known = parent.state_dict()
    for name, tensor in model.state_dict().items():
        source, grows = known.get(name), name.startswith(("stem.", "groups."))
        if source is None:
            if re.fullmatch(r"groups\.\d+\.\d+\.(second|project|contract)\.weight", name):
                tensor.zero_()
            elif re.fullmatch(r"upsamplers\.\d+\.refine\.\d\.weight", name):
                nn.init.dirac_(tensor, len(tensor) // tensor.shape[1])
        elif source.shape == tensor.shape:
            if not name.startswith("head.") or model.config.groups[:-1] == parent.config.groups[:-1]:
                tensor.copy_(source)
        elif grows and all(a <= b for a, b in zip(source.shape, tensor.shape, strict=True)):
            tensor[: len(source)] = 0
            tensor[tuple(map(slice, source.shape))] = source


def starting_model(recipe: Recipe, folder: Path) -> tuple[UDDSFormer, dict[str, Any] | None]:
    """The network, and how the weights that it inherits were trained."""
    parent, history = None, None
    if recipe.start is not None:
        path = find_weights(recipe.start if recipe.start.lower() in shipped() else folder / recipe.start)
        parent, history = load_model(path), describe_weights(path).get("training")
    config = recipe.model or (parent and parent.config)
    assert config
    require(config.factor > 1, "the model's factors must multiply to 2 or more, so that it gives RGB")
    require(recipe.data.crop % (2 * config.window) == 0, f"crop must be a multiple of {2 * config.window}")
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(recipe.seed)
        model = UDDSFormer(config)
    if parent:
        inherit(model, parent)
    return model, history
