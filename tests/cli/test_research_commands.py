"""`eval`, `inspect`, `quantize`, and `train` on a recipe of several runs."""

import csv
import json

import pytest
from networks import CONFIGS, SMALL_CFAT, stirred
from PIL import Image
from skimage import data

import rawlift
from rawlift.models.store import save_model


@pytest.fixture(autouse=True)
def photos(tmp_path):
    (tmp_path / "set").mkdir()
    Image.fromarray(data.astronaut()[:131, 150:290]).save(tmp_path / "set/=face.png")
    Image.fromarray(data.coffee()[100:228, 200:328]).save(tmp_path / "set/cup.png")


def test_eval_gives_the_same_scores_in_every_form(run, tmp_path):
    arguments = "eval", "fast", "set", "--against", "malvar", "--protocol", "sigma20", "--protocol", "gp"
    results = json.loads(run(*arguments, "--json", "--csv", "s.csv", "--sheet", "s.png").out)
    assert [(each["model"], each["protocol"]) for each in results[:3]] == [
        ("fast", "sigma20"),
        ("malvar", "sigma20"),
        ("fast", "gp"),
    ]
    assert results[0]["psnr"] > results[1]["psnr"] + 5
    table = run(*arguments).out
    assert f"{results[0]['psnr']:.2f}  {results[0]['ssim']:.4f}" in table
    assert results[0]["method"] in table
    rows = list(csv.DictReader((tmp_path / "s.csv").read_text().splitlines()))
    assert [row["image"] for row in rows[:3]] == ["'=face.png", "cup.png", "mean"]
    assert float(rows[2]["psnr"]) == results[0]["psnr"]
    assert Image.open(tmp_path / "s.png").size == (4 * 196, 16 + 4 * 208)


def test_the_ensemble_scores_higher(run):
    plus, single = json.loads(run("eval", "fast", "set", "--ensemble", "--against", "fast", "--json").out)
    assert 0 < plus["psnr"] - single["psnr"] < 0.5


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("eval fast gone", "gone: no such folder"),
        ("eval fast set --protocol loud", "not a protocol"),
        ("eval fast set --against bicubic", "does not fit"),
        ("eval fast set --csv set/cup.png", "already exists"),
        ("inspect fast --size big", "two whole numbers"),
        ("inspect fast set/cup.png --at 999,0", "no pixel at"),
        ("quantize fast --bits W3A8", "from 4 to 8"),
        ("export fast -o net.pt", "must end in .onnx"),
        ("export fast --size 641x480", "even"),
    ],
)
def test_a_wrong_call_gets_one_line(run, arguments, cause):
    result = run(*arguments.split())
    assert result.status != 0
    assert len(result.lines) == 1
    assert cause in result.lines[0]


def test_inspect_lists_a_preset(run):
    facts = json.loads(run("inspect", "uddsformer-v3", "--json", "--depth", 1).out)
    assert list(facts["modules"]) == ["stem", "groups", "upsamplers", "head"]
    assert sum(module["macs"] for module in facts["modules"].values()) == facts["macs"]
    assert "727,933" in run("inspect", "uddsformer-v3").out


@pytest.mark.parametrize(
    ("config", "drawn"), [(CONFIGS["v4"], "attention-1 attention-2 offsets-1 offsets-2"), (SMALL_CFAT, "attribution")]
)
def test_inspect_draws_where_a_network_looks(run, tmp_path, config, drawn):
    save_model(stirred(config), tmp_path / "net", {})
    result = run("inspect", "net", "set/cup.png")
    assert {path.stem for path in (tmp_path / "cup-inspect").iterdir()} == {"input", "result", "truth", *drawn.split()}
    assert ("diffusion index" in result.out) == (config is SMALL_CFAT)


def test_quantized_weights_are_ordinary_ones_and_tuning_helps(run, tmp_path):
    assert run("quantize", "fast-x1", "--bits", "w4a6").lines == ["Wrote fast-x1-W4A6.safetensors"]
    assert run("quantize", "fast-x1", "--bits", "W4A6", "--photos", "set", "--steps", 40, "-o", "tuned").status == 0
    rivals = json.loads(
        run("eval", "fast", "set", "--against", "tuned", "--against", "fast-x1-W4A6.safetensors", "--json").out
    )
    full, tuned, calibrated = (rival["psnr"] for rival in rivals)
    assert full > tuned > calibrated > full - 3
    layer = rawlift.load_model(tmp_path / "tuned").groups[0][0].first
    assert len(layer.rounding.integers(layer.weight).unique()) == 15
    assert not list(tmp_path.glob("*.checkpoint"))


def test_a_recipe_of_several_runs_ends_in_a_table(run, tmp_path):
    (tmp_path / "base.toml").write_text(
        'steps = 3\n[model]\ngroups = [{ units = "c", width = 8 }]\n[data]\nphotos = "set"\ntests = ["set"]\ncrop = 32'
    )
    (tmp_path / "study.toml").write_text(
        'base = "base.toml"\noutput = "out"\n'
        "[vary.skip]\non.model.skip = true\noff = {}\n[vary.seed]\n0 = {}\n1.seed = 1"
    )
    assert run("train", "study.toml", "--only", "on-*").lines[-1] == "Wrote out/on-1.safetensors"
    scores = {line.split()[0]: float(line.split()[-2]) for line in run("train", "study.toml").out.splitlines()[1:5]}
    assert list(scores) == ["on-0", "on-1", "off-0", "off-1"]
    assert scores["on-0"] > scores["off-0"] != scores["off-1"]
    assert {"all.png", "all.scores.csv"} < {path.name for path in (tmp_path / "out").iterdir()}
