import signal
import subprocess
import sys
import time

import pytest
import torch
from networks import stirred
from PIL import Image
from skimage import data

import rawlift
from rawlift.models.catalogue import describe_weights
from rawlift.models.config import Config, Group
from rawlift.models.uddsformer import UDDSFormer
from rawlift.training import loop
from rawlift.training.start import inherit

RECIPE = """
output = "out/net.safetensors"
steps = 20
validations = 2

[model]
groups = [{ units = "ca", width = 16 }]
upsampler = "shuffle"
noise = "stabilised"
skip = true

[data]
photos = "photos"
validation = "photos"
protocols = ["sigma20"]
crop = 32

[optimiser]
warmup = 5
"""


@pytest.fixture
def recipe(tmp_path):
    (tmp_path / "photos").mkdir()
    Image.fromarray(data.astronaut()[:192, 128:320]).save(tmp_path / "photos" / "a.PNG")
    Image.fromarray(data.camera()[:128, 128:256]).save(tmp_path / "photos" / "grey.jpg")

    def write(old="", new=""):
        (tmp_path / "recipe.toml").write_text(RECIPE.replace(old, new, 1))
        return tmp_path / "recipe.toml"

    return write


@pytest.mark.parametrize(("method", "least"), [("muon", 27), ("adamw", 26)])
def test_a_short_run_learns_to_denoise(recipe, method, least):
    path = recipe("steps = 20", "steps = 150")
    path.write_text(f'{path.read_text()}method = "{method}"')
    record = describe_weights(loop.train(path))["training"]
    assert [point["step"] for point in record["curve"]] == [75, 150]
    assert record["curve"][-1]["sigma20"] > least  # The untrained skip scores about 22.


def test_a_resumed_run_ends_as_an_unbroken_one(recipe, monkeypatch):
    unbroken = rawlift.load_model(loop.train(recipe()))

    monkeypatch.setattr(loop, "_SAVE_SECONDS", 0)

    def interrupt(label, share):
        if share > 0.4:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        loop.train(recipe(), overwrite=True, progress=interrupt)
    shares = []
    resumed = rawlift.load_model(loop.train(recipe(), progress=lambda _, share: shares.append(share)))
    assert len(shares) == 11
    torch.testing.assert_close(resumed.state_dict(), unbroken.state_dict(), rtol=0, atol=0)


def test_a_killed_run_resumes(recipe, tmp_path):
    script = "import sys; from rawlift.training import loop; loop._SAVE_SECONDS = 0; loop.train(sys.argv[1])"
    with subprocess.Popen([sys.executable, "-c", script, recipe("steps = 20", "steps = 100000")]) as process:
        while not (tmp_path / "out/net.safetensors").exists() and process.poll() is None:
            time.sleep(0.05)
        process.send_signal(signal.SIGKILL)
    assert loop.Run(recipe()).progress.steps > 0


def test_a_budget_in_minutes(recipe):
    record = describe_weights(loop.train(recipe("steps = 20", "minutes = 0.005")))["training"]
    assert record["seconds"] >= 0.3
    assert record["steps"] > 1


def test_other_weights_and_other_runs_are_not_overwritten(recipe, tmp_path):
    weights = loop.train(recipe())
    before = weights.read_bytes()
    with pytest.raises(rawlift.UsageError, match="another model"):
        loop.train(recipe("width = 16", "width = 32"))
    (tmp_path / "out/net.safetensors.checkpoint").unlink()
    with pytest.raises(rawlift.OutputError, match="already exists"):
        loop.train(recipe())
    assert weights.read_bytes() == before


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("steps = 20", "", "steps or minutes"),
        ("steps", "stepz", "stepz"),
        ("crop = 32", "crop = 40", "multiple of 16"),
        ("crop = 32", "crop = 512", "no photo of at least 512"),
        ('photos = "photos"', 'photos = "gone"', "gone: no such folder"),
        ("sigma20", "loud", "not a protocol"),
        ("warmup = 5", "rate = nan", "rate"),
    ],
)
def test_a_faulty_recipe_is_named(recipe, tmp_path, old, new, cause):
    with pytest.raises(rawlift.RawliftError, match=cause):
        loop.train(recipe(old, new))
    assert not (tmp_path / "out").exists()


@torch.no_grad()
def test_a_wider_and_deeper_network_starts_with_its_parents_features():
    parent = stirred(Config((Group("cc", 8),), "shuffle"))
    child, x = UDDSFormer(Config((Group("ccca", 16, 4),), "shuffle")), torch.rand(1, 5, 8, 8)
    inherit(child, parent)
    torch.testing.assert_close(child.groups[0](child.stem(x))[:, :8], parent.groups[0](parent.stem(x)))
