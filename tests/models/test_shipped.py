"""Laws that every shipped model obeys."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from skimage import data

import rawlift
from rawlift.analysis.protocols import Protocol
from rawlift.files.datasets import Photo
from rawlift.files.settings import validate_settings
from rawlift.models.catalogue import describe_weights, shipped
from rawlift.ops import use_backend
from rawlift.pipeline import devices
from rawlift.sensor.bayer import channels
from rawlift.sensor.noise import CAMERA_NOISE
from rawlift.training.recipe import Recipe
from rawlift.training.study import read_recipes


@pytest.fixture(scope="module", params=[f"{family}-x{scale}" for family in ("fast", "best") for scale in (1, 2, 4)])
def model(request):
    return rawlift.load_model(request.param)


def noisy(clean, noise):
    return np.random.default_rng(0).normal(clean, np.sqrt(noise.shot * clean + noise.read)).astype(np.float32)


def psnr(a, b):
    return -10 * np.log10(np.mean(np.square(a - b, dtype=np.float64)) + 1e-20)


def spelt_out(recipe, name):
    """A record may list the protocols that its recipe leaves to the default."""
    return replace(recipe, data=replace(recipe.data, protocols=recipe.protocols("cfat" in name)))


@pytest.mark.parametrize("name", shipped())
def test_the_recipe_is_the_one_recorded(name, request):
    record = describe_weights(name)["training"]
    while record:
        recorded = validate_settings(record["recipe"], Recipe)
        (written,) = read_recipes(request.config.rootpath / f"recipes/{Path(recorded.output).stem}.toml").values()
        if recorded.minutes:  # The file of a leg that ran against the clock gives the steps that it made.
            recorded = replace(recorded, steps=record["steps"], minutes=None)
        assert spelt_out(recorded, name) == spelt_out(written, name)
        assert record["steps"] == recorded.steps
        record = record["start"]


@pytest.mark.parametrize("level", ["low", "high"])
@pytest.mark.parametrize("colour", [(0.01, 0.02, 0.012), (0.3, 0.5, 0.2)])
def test_flat_stays_flat(model, level, colour):
    noise, colour = CAMERA_NOISE[level], np.array(colour)
    result = rawlift.restore(noisy(colour[channels("RGGB", (160, 160))], noise), noise=noise, model=model)
    sigma, cell = np.sqrt(noise.shot * colour + noise.read), 2 * model.scale
    inner = result[4 * cell : -4 * cell, 4 * cell : -4 * cell]
    phases = inner.reshape(72, cell, 72, cell, 3).mean((0, 2), dtype=np.float64)
    assert (abs(phases.mean((0, 1)) - colour) < 0.1 * sigma).all()
    assert (phases.std((0, 1)) < 0.05 * sigma).all()
    assert (inner.std((0, 1)) < sigma / 3).all()


def test_tiles_agree_with_the_whole(model, monkeypatch):
    noise = CAMERA_NOISE["mid"]
    mosaic = noisy(np.add.outer(np.linspace(0, 0.4, 193), np.linspace(0, 0.4, 257)), noise)
    whole = rawlift.restore(mosaic, "GBRG", noise, model=model, threads=1)
    monkeypatch.setattr(devices, "_SIDE", 96)
    assert psnr(rawlift.restore(mosaic, "GBRG", noise, model=model, threads=2), whole) > 60


@pytest.mark.parametrize("brightness", [1, 0.12])
def test_bfloat16_loses_nothing_that_shows(model, brightness):
    protocol, photo = Protocol("low"), (data.astronaut()[64:256, 128:320] * 257.0 * brightness).astype(np.uint16)
    mosaic, noise, clean, _ = protocol.trial(Photo("", photo), model.scale, torch.Generator().manual_seed(0))
    scores = []
    for backend in ("plain", "bfloat16"):
        with use_backend(backend):
            result = rawlift.restore(mosaic, noise=noise, model=model)
        scores.append(psnr(result, clean[0].permute(1, 2, 0).numpy()))
    assert scores[0] - scores[1] < 0.02
