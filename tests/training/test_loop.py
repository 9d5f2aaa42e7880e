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
from rawlift.files.tensors import read_tensors, write_tensors
from rawlift.models.catalogue import describe_weights
from rawlift.models.config import Config, Group
from rawlift.models.uddsformer import UDDSFormer
from rawlift.training import loop, photos, study
from rawlift.training.recipe import Schedule
from rawlift.training.run import Run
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


def train(path, **options):
    return study.train(path, **options).weights[0]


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
    record = describe_weights(train(path))["training"]
    assert [point["step"] for point in record["curve"]] == [75, 150]
    assert record["curve"][-1]["sigma20"] > least  # The untrained skip scores about 22.


def test_a_resumed_run_ends_as_an_unbroken_one(recipe, monkeypatch):
    unbroken = rawlift.load_model(train(recipe()))

    monkeypatch.setattr(loop, "_SAVE_SECONDS", 0)

    def interrupt(label, share):
        if share > 0.4:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train(recipe(), overwrite=True, progress=interrupt)
    shares = []
    resumed = rawlift.load_model(train(recipe(), progress=lambda _, share: shares.append(share)))
    assert len(shares) == 11
    torch.testing.assert_close(resumed.state_dict(), unbroken.state_dict(), rtol=0, atol=0)


def test_a_killed_run_ends_as_an_unbroken_one(recipe, tmp_path):
    script = "import sys; from rawlift.training import loop, study; loop._SAVE_SECONDS = 0; study.train(sys.argv[1])"
    path = recipe("steps = 20", "steps = 100")
    with subprocess.Popen([sys.executable, "-c", script, path]) as process:
        while not (tmp_path / "out/net.safetensors").exists() and process.poll() is None:
            time.sleep(0.02)
        process.send_signal(signal.SIGKILL)
    assert 0 < Run(study.read_recipes(path)[""], tmp_path).progress.steps < 100
    resumed, unbroken = (rawlift.load_model(train(path, overwrite=afresh)).state_dict() for afresh in (False, True))
    torch.testing.assert_close(resumed, unbroken, rtol=0, atol=0)


def test_two_processes_match_one(recipe, monkeypatch):
    monkeypatch.setenv("RAWLIFT_BACKEND", "plain")
    path = recipe("steps = 20", "steps = 8")
    command = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--standalone",
        "--local-addr=127.0.0.1",
        "--nproc-per-node=2",
    ]
    subprocess.run([*command, "-m", "rawlift", "train", path], check=True, timeout=200)
    two = rawlift.load_model(path.parent / "out/net.safetensors").state_dict()
    one = rawlift.load_model(train(path, overwrite=True)).state_dict()
    assert one["head.weight"].abs().max() > 1e-3
    torch.testing.assert_close(two, one, rtol=2e-3, atol=1e-5)  # The file holds half precision.


def test_photos_beyond_memory_give_the_same_weights(recipe, tmp_path, monkeypatch):
    expected = rawlift.load_model(train(recipe())).state_dict()
    monkeypatch.setattr(photos, "_MEMORY_BYTES", 1000)
    for _ in ("writing the cache", "reusing it"):
        found = rawlift.load_model(train(recipe(), overwrite=True)).state_dict()
        torch.testing.assert_close(found, expected, rtol=0, atol=0)
        assert len(list(tmp_path.glob("out/*.cache"))) == 1
        monkeypatch.setattr(photos, "_decoded", None)


def test_the_best_weights_are_kept(recipe, monkeypatch):
    scores, seen = iter([20, 30, 25, 26]), []

    def score(held_out, protocol, method):
        seen.append(method.run(data.camera()[:32, :32] / 255, "RGGB", (0, 1e-3)))
        return next(scores)

    monkeypatch.setattr("rawlift.training.run.mean_psnr", score)
    path = train(recipe("validations = 2", 'validations = 4\nkeep = "best"'))
    kept = rawlift.restore(data.camera()[:32, :32] / 255, noise=(0, 1e-3), model=path)
    assert min(range(4), key=lambda i: abs(seen[i] - kept).max()) == 1


def test_a_run_logs_and_plots_its_curves(recipe, tmp_path):
    train(recipe())
    head, *rows = (tmp_path / "out/net.safetensors.csv").read_text().splitlines()
    assert (head, len(rows)) == ("step,loss,sigma20", 20)
    assert Image.open(tmp_path / "out/net.safetensors.png").size == (1000, 400)


def test_a_checkpoint_without_the_newer_keys_resumes(recipe, tmp_path):
    checkpoint = train(recipe()).with_name("net.safetensors.checkpoint")
    arrays, description = read_tensors(checkpoint, "checkpoint")
    model = {"groups": [{"units": "ca", "width": 16}], "upsampler": "shuffle", "noise": "stabilised", "skip": True}
    del description["progress"]["losses"]
    write_tensors(
        checkpoint, "checkpoint", arrays, description | {"run": {"model": model, "start": None, "method": "muon"}}
    )
    shares = []
    train(recipe("steps = 20", "steps = 22"), progress=lambda _, share: shares.append(share))
    assert len(shares) == 2


def test_the_papers_schedules():
    cosine = Schedule(rate=1e-3, warmup=20, fall="cosine", first_rate=1e-5, last_rate=1e-6)
    rates = [cosine.rate_at(step + 1, step / 1000) for step in (0, 20, 510, 999)]
    assert rates == pytest.approx([1e-5 + 99e-5 / 21, 1e-3, 5e-4, 1e-6], rel=0.01)
    halving = Schedule(rate=2e-4, warmup=0, fall="halving")
    assert [halving.rate_at(9, share) for share in (0.44, 0.45, 0.95)] == [2e-4, 1e-4, 1.25e-5]


def test_a_corrupt_photo_or_an_empty_folder_is_named_before_the_run(recipe, tmp_path):
    (tmp_path / "photos/cut.png").write_bytes((tmp_path / "photos/a.PNG").read_bytes()[:9000])
    with pytest.raises(rawlift.InputError, match=r"cut\.png: cannot be read"):
        train(recipe())
    (tmp_path / "empty").mkdir()
    with pytest.raises(rawlift.InputError, match="empty: holds no photos"):
        train(recipe('photos = "photos"', 'photos = "empty"'))
    assert not (tmp_path / "out").exists()


def test_a_budget_in_minutes(recipe):
    record = describe_weights(train(recipe("steps = 20", "minutes = 0.005")))["training"]
    assert record["seconds"] >= 0.3
    assert record["steps"] > 1


def test_other_weights_and_other_runs_are_not_overwritten(recipe, tmp_path):
    weights = train(recipe())
    before = weights.read_bytes()
    with pytest.raises(rawlift.UsageError, match="another model"):
        train(recipe("width = 16", "width = 32"))
    (tmp_path / "out/net.safetensors.checkpoint").unlink()
    with pytest.raises(rawlift.OutputError, match="already exists"):
        train(recipe())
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
        ("sigma20", "bicubic", "does not fit"),
        ("warmup = 5", "warmup = 5\n[vary.seed]\none.sed = 1", "one: unknown key 'sed'"),
        ("steps = 20", 'base = "recipe.toml"', "its own base"),
        ("warmup = 5", "rate = nan", "rate"),
    ],
)
def test_a_faulty_recipe_is_named(recipe, tmp_path, old, new, cause):
    with pytest.raises(rawlift.RawliftError, match=cause):
        train(recipe(old, new))
    assert not (tmp_path / "out").exists()


@torch.no_grad()
def test_a_wider_and_deeper_network_starts_with_its_parents_features():
    parent = stirred(Config((Group("cc", 8),), "shuffle"))
    child, x = UDDSFormer(Config((Group("ccca", 16, 4),), "shuffle")), torch.rand(1, 5, 8, 8)
    inherit(child, parent)
    torch.testing.assert_close(child.groups[0](child.stem(x))[:, :8], parent.groups[0](parent.stem(x)))


def test_aligned_parameters_learn_as_the_flat_ones_do(recipe):
    path = recipe()
    (settings,) = study.read_recipes(path).values()
    flat, aligned = (Run(settings, path.parent, "cpu") for _ in range(2))
    aligned.optimiser.align()
    assert any(weight.data_ptr() % 16 for weight in flat.model.parameters())
    assert not any(weight.data_ptr() % 16 for weight in aligned.model.parameters())
    for run in flat, aligned:
        loop.complete(run, logged=False)
        run.output.unlink()
    assert all(map(torch.equal, flat.model.parameters(), aligned.model.parameters()))
