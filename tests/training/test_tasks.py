"""Every preset, task and pipeline trains."""

from dataclasses import replace
from itertools import islice

import numpy as np
import pytest
import torch
from networks import SMALL_CFAT
from PIL import Image
from scipy.io import savemat
from skimage import data

import rawlift
from rawlift.models.config import Config
from rawlift.models.presets import PRESETS
from rawlift.sensor.degradation import downscale
from rawlift.training import study
from rawlift.training.batches import batches
from rawlift.training.recipe import Data, Degradation, Recipe, Schedule
from rawlift.training.run import Run
from rawlift.training.task import Task

TASKS = {
    "uddsformer-v1": Task("noisy_raw", (), "raw"),
    "uddsformer-v2": Task("lr_raw"),
    "uddsformer-v3": Task("noisy_raw"),
    "uddsformer-v4": Task(),
    "uddsformer-p1": Task(mid_type=("lr_raw", "lr_linrgb")),
    "uddsformer-p2": Task(mid_type=("lr_linrgb",)),
    "uddsformer-p3": Task(mid_type=("lr_raw",)),
    "uddsformer-p4": Task(),
}
OTHERS = {
    "x4": Task(scale=4),
    "gp": Task(out_type="linrgb", noise_model="gp"),
    "demosaic": Task("raw", (), "linrgb"),
    "raw to raw": Task("lr_raw", (), "raw"),
    "large raw between": Task(mid_type=("raw",)),
}


@pytest.fixture
def start(tmp_path):
    (tmp_path / "photos").mkdir()
    Image.fromarray(data.astronaut()[:192, 128:320]).save(tmp_path / "photos/a.png")

    def start(photos=Data("photos", crop=32, batch=1, synthetic=0), **settings):  # noqa: B008
        run = Run(Recipe("net", photos, steps=8, optimiser=Schedule("adamw", 3e-4, 0), **settings), tmp_path)
        run.prepare()
        return run, next(islice(batches(run.crops, run.model, run.recipe, 0, run.device), 1))

    return start


def narrow(task):
    """The task's network with one block in each group, so that the test is quick."""
    return Config(tuple(replace(group, units="a", width=16) for group in task.shape(Config()).groups))


def falls(run, batch):
    losses = [run.step(batch) for _ in range(6)]
    return losses[-1] < losses[0]


@pytest.mark.parametrize("name", TASKS)
def test_a_task_has_its_presets_network(name):
    assert TASKS[name].shape(Config()) == next(iter(PRESETS[name].values()))


@pytest.mark.parametrize("name", TASKS | OTHERS)
def test_the_loss_of_a_task_falls(start, name):
    task = (TASKS | OTHERS)[name]
    assert falls(*start(task=task, model=narrow(task), loss="l1"))


@pytest.mark.parametrize("switch", [{"deformable": False}, {"directional": False}, {"lau": (False, False)}])
def test_the_loss_of_an_ablation_falls(start, switch):
    assert falls(*start(task=Task(), model=replace(narrow(Task()), **switch)))


@pytest.mark.parametrize(
    "changes", [{}, {"scale": 3, "skip": False}, {"scale": 4, "cwab": "separable"}, {"drop_path": 0.01}], ids=str
)
def test_the_loss_of_cfat_falls(start, changes):
    assert falls(*start(cfat=replace(SMALL_CFAT, **changes), noise=Degradation(jpeg=(50, 90))))


def test_a_loss_that_is_off_leaves_its_stage_connected(start):
    task = Task(mid_type=("lr_raw", "lr_rgb"))
    runs = [start(task=replace(task, losses=on), model=narrow(task), loss="l1") for on in (("dn", "dm", "sr"), ("sr",))]
    (_, batch), (last_only, _) = runs
    errors = [
        (a - b).abs().mean() for a, b in zip(last_only.model.predictions(batch.given), batch.targets, strict=True)
    ]
    before = last_only.model.stem.weight.clone()
    assert [run.step(batch).item() for run, _ in runs] == pytest.approx([sum(errors).item(), errors[2].item()])
    assert not torch.equal(last_only.model.stem.weight, before)


def test_the_noise_channels_are_those_of_eq_16_and_18(start):
    _, batch = start(task=TASKS["uddsformer-v1"], model=narrow(TASKS["uddsformer-v1"]))
    assert torch.allclose(batch.given[:, 4], torch.tensor(10 / 255))
    assert (batch.given[:, :4] - batch.targets[0]).std() == pytest.approx(10 / 255, rel=0.1)
    _, batch = start(task=OTHERS["gp"], model=narrow(OTHERS["gp"]))
    (shot, read), residual, *_ = np.polyfit(batch.given[0, :4].flatten(), batch.given[0, 4:].flatten(), 1, full=True)
    assert 1e-4 < shot < 0.012
    assert abs(np.log(read) - 2.18 * np.log(shot) - 1.2) < 1
    assert residual < 1e-12


def test_ready_made_reductions_stay_aligned(start, tmp_path):
    (tmp_path / "small").mkdir()
    Image.open(tmp_path / "photos/a.png").reduce(2).save(tmp_path / "small/ax2.png")
    _, batch = start(Data("photos", "small", crop=32, batch=16), cfat=SMALL_CFAT)
    assert (torch.nn.functional.avg_pool2d(batch.targets[0], 2) - batch.given).abs().max() < 0.6 / 255
    assert (downscale(batch.targets[0], 2) - batch.given).abs().max() > 2 / 255


def test_pixel_shift_photos_train_as_they_are(start, tmp_path):
    (tmp_path / "mat").mkdir()
    savemat(tmp_path / "mat/a.mat", {"raw": np.tile(np.array([4096, 8000, 8384, 2048], np.int16), (64, 64, 1))})
    _, batch = start(Data("mat", crop=32), task=OTHERS["gp"], model=narrow(OTHERS["gp"]))
    assert batch.targets[0].mean((0, 2, 3)).tolist() == pytest.approx([0.25, 0.5, 0.125], abs=1e-3)


@pytest.mark.parametrize(
    "settings", [{"mid_type": ("lr_raw",), "in_type": "raw"}, {"in_type": "raw", "out_type": "raw"}]
)
def test_an_impossible_task_is_refused(settings):
    with pytest.raises(rawlift.UsageError, match="raw"):
        Task(**settings)


def test_every_recipe_reads_and_fits_its_network(request):
    paths = list((request.config.rootpath / "recipes").rglob("*.toml"))
    assert len(paths) > 20
    assert sum(len(study.read_recipes(path)) for path in paths) > 120
