"""Choosing the network and the part of a photo that `rawlift inspect` shows."""

import logging
from pathlib import Path

import torch

from rawlift.analysis.insight import Figure, attribution_figures, stage_figures
from rawlift.analysis.methods import of_network
from rawlift.analysis.protocols import Protocol, as_batch
from rawlift.analysis.sheet import busiest
from rawlift.errors import InputError, require
from rawlift.files.datasets import Entry, read_entry
from rawlift.models.cfat import CFAT
from rawlift.models.presets import PRESETS, create_model
from rawlift.models.store import resolve
from rawlift.models.uddsformer import UDDSFormer


def open_network(name: str, scale: int | None, weights_matter: bool) -> UDDSFormer | CFAT:
    """Trained weights, or an untrained preset."""
    if weights_matter and name in PRESETS:
        logging.getLogger("rawlift").warning("%s is an architecture, so its weights are random", name)
    model = create_model(name, scale) if name in PRESETS else resolve(name, scale)
    require(isinstance(model, UDDSFormer | CFAT), f"{name}: is an exported graph; name the weights that it came from")
    return model.eval()  # type: ignore[return-value]


def figures(
    model: UDDSFormer | CFAT, path: Path, protocol: str | None, at: tuple[int, int] | None
) -> tuple[list[Figure], dict[str, object]]:
    """Of a square around the point `at`, or where the photo has most detail; and what to say of them."""
    method, photo = of_network("the model", model), read_entry(Entry(path), model.scale)
    method.check(chosen := Protocol(protocol or method.usual))
    (height, width, _), step = photo.pixels.shape, model.multiple * model.scale
    side = min(max((64 if method.takes_rgb else 128) * model.scale, step), height, width) // step * step
    if not side:
        raise InputError(f"{path}: is under {step} pixels a side, too small for this network")
    if at:
        require(0 <= at[0] < width and 0 <= at[1] < height, f"{path}: has no pixel at {at[0]},{at[1]}")
        top, left = (
            min(max(middle - side // 2, 0), size - side) for middle, size in zip(at[::-1], (height, width), strict=True)
        )
    else:
        top, left = busiest(as_batch(photo.pixels), side)
    photo = photo._replace(pixels=photo.pixels[top : top + side, left : left + side])
    trial = chosen.trial(photo, model.scale, torch.Generator().manual_seed(0))
    facts: dict[str, object] = {"crop": [left, top, side, side], "protocol": chosen.name}
    if isinstance(model, UDDSFormer):
        return list(stage_figures(model, trial)), facts
    found, index = attribution_figures(model, trial)
    return found, facts | {"diffusion_index": round(index, 2)}
