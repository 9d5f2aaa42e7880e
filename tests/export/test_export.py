import runpy
import sys

import numpy as np
import onnx
import pytest
import torch
from networks import SMALL_CFAT, stirred
from skimage import data
from torch.nn import functional as F

import rawlift
from rawlift.analysis.evaluate import mean_psnr
from rawlift.analysis.methods import named
from rawlift.analysis.protocols import Protocol
from rawlift.cli import main
from rawlift.export.files import export
from rawlift.export.graph import sample_by_shifts
from rawlift.files.datasets import Photo
from rawlift.models.config import Config, Group
from rawlift.models.store import save_model
from rawlift.ops import plain, use_backend
from rawlift.pipeline import devices

sys.modules["openvino_telemetry"] = None  # OpenVINO then reports nothing to Intel.
NOISE = 3e-3, 1e-5
SMALL_V4 = Config((Group("aa", 16, 2), Group("", 16, 2)), noise="stabilised", skip=True)


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    """Exports each model and set of options once, and gives the model's name and the file."""
    folder, made = tmp_path_factory.mktemp("exports"), {}

    def exported(model, **options):
        if (key := (model, *options.items())) not in made:
            made[key] = model, folder / f"{len(made)}.onnx"
            if not isinstance(model, str):
                save_model(stirred(model), name := made[key][1].with_suffix(".safetensors"), {})
                made[key] = str(name), made[key][1]
            export(*made[key], **options)
        return made[key]

    return exported


def mosaic(*shape):
    return np.random.default_rng(0).random(shape, np.float32) * 0.2 + np.linspace(0, 0.6, shape[1], dtype=np.float32)


def test_sampling_is_a_weighted_sum_of_shifts():
    x, offsets = torch.randn(1, 3, 9, 14), 2 * torch.randn(1, 2, 9, 14)
    torch.testing.assert_close(sample_by_shifts(x, offsets, 2), plain.sample(x, offsets, 2))


@pytest.mark.parametrize(("model", "options"), [("fast-x1", {}), (SMALL_V4, {}), (SMALL_V4, {"plain_ops": True})])
@pytest.mark.parametrize("shape", [(2, 2), (71, 130)])
def test_an_export_restores_as_its_weights_do(exported, model, options, shape):
    with use_backend("float32"):
        expected, found = (
            rawlift.restore(mosaic(*shape), "GRBG", NOISE, model=each) for each in exported(model, **options)
        )
    assert abs(found - expected).max() < 1e-3


@pytest.mark.parametrize(("model", "options"), [("fast-x1", {}), (SMALL_V4, {"plain_ops": True}), (SMALL_CFAT, {})])
def test_openvino_gives_the_test_vectors(exported, model, options):
    import openvino

    _, path = exported(model, **options)
    vectors, network = np.load(path.with_suffix(".vectors.npz")), openvino.Core().read_model(path)
    compiled = openvino.Core().compile_model(network, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    assert abs(compiled(vectors["input"])[0] - vectors["output"]).max() < 1e-3


def test_a_plain_graph_suits_an_npu(exported):
    path = exported(SMALL_V4, plain_ops=True, size=(104, 72))[1]
    graph = onnx.shape_inference.infer_shapes(onnx.load(path)).graph
    assert not {"GridSample", "Shape"} & {node.op_type for node in graph.node}
    assert max(len(value.type.tensor_type.shape.dim) for value in graph.value_info) == 4
    assert b"site-packages" not in path.read_bytes()


@pytest.mark.parametrize("shape", [(20, 30), (72, 104), (150, 230)])
def test_a_graph_of_fixed_size_takes_any_mosaic(exported, shape):
    both = exported(SMALL_V4, plain_ops=True, size=(104, 72))
    with use_backend("float32"):
        expected, found = (rawlift.restore(mosaic(*shape), noise=NOISE, model=each) for each in both)
    assert found.shape == expected.shape
    assert np.median(abs(found - expected)) < 1e-4
    assert abs(found - expected)[:-24, :-24].max() < 5e-3


@pytest.mark.parametrize("budget", [2**30, 0])
def test_an_export_upscales_as_its_weights_do_in_one_tile_or_many(exported, monkeypatch, budget):
    monkeypatch.setattr(devices, "_WHOLE_BYTES", budget)
    with use_backend("float32"):
        expected, found = (
            rawlift.upscale(data.coffee()[:150, :201] / 255, model=each) for each in exported(SMALL_CFAT)
        )
    assert abs(found - expected).max() < 1e-3


def test_a_cfat_of_fixed_size_takes_its_own_size_and_larger_ones(exported):
    both = exported(SMALL_CFAT, size=(96, 64))
    for picture, limit in (data.coffee()[:64, :96], 1e-5), (data.coffee()[:100, :150], 1e-3):
        with use_backend("float32"):
            expected, found = (rawlift.upscale(picture / 255, model=each) for each in both)
        assert abs(found - expected).mean() < limit


def test_the_example_needs_only_numpy_and_onnxruntime(exported, request):
    develop = runpy.run_path(request.config.rootpath / "examples/develop_onnx.py")["develop"]
    path, x = exported("fast-x1")[1], mosaic(64, 96)
    assert abs(develop(path, x, *NOISE) - rawlift.restore(x, noise=NOISE, model=path)).max() < 1e-4


def test_int8_holds_integers_and_loses_little(exported, tmp_path):
    _, path = exported("fast-x1", int8=True, dump=True)
    graph = onnx.load(path).graph
    assert sum(np.prod(t.dims) for t in graph.initializer if t.data_type == onnx.TensorProto.INT8) > 135_000
    assert path.stat().st_size < exported("fast-x1")[1].stat().st_size / 2
    assert main(["quantize", "fast-x1", "-o", str(tmp_path / "simulated")]) == 0
    photos, names = [Photo("a", data.astronaut()), Photo("b", data.coffee())], ("fast-x1", path, tmp_path / "simulated")
    full, real, simulated = (mean_psnr(photos, Protocol("sigma10"), named(str(name), 1)) for name in names)
    assert full - real < 0.15
    assert abs(real - simulated) < 0.02


def test_int8_leaves_no_bands_on_a_dark_ramp(exported):
    ramp = np.tile(np.linspace(0, 0.02, 512, dtype=np.float32), (1024, 1))  # Tall, so that the noise averages out.
    noisy = np.random.default_rng(0).normal(ramp, np.sqrt(2e-4 * ramp + 3e-8))
    full, real = (
        rawlift.restore(noisy, noise=(2e-4, 3e-8), model=each) for each in exported("fast-x1", int8=True, dump=True)
    )
    columns = (real - full)[8:-8, 8:-8].mean(0)
    assert abs(columns).max() < 0.02 / 100  # 8-bit steps over the whole range would be 20 times that.
    assert np.sqrt(np.mean(columns**2)) < 0.02 / 400  # Nor is there a grid.


def test_a_test_bench_can_reproduce_each_layer(exported):
    dump = np.load(exported("fast-x1", int8=True, dump=True)[1].with_suffix(".integers.npz"))
    assert list(dump["layers"][[0, 1, -1]]) == ["stem", "groups.0.0.first", "head"]
    for name in dump["layers"]:
        layer = {key.partition("/")[2]: torch.tensor(dump[key]).double() for key in dump if key.startswith(f"{name}/")}
        sums = F.conv2d(layer["input"] - layer["input_zero"], layer["weight"], layer["bias"], padding=1)
        ratio = (layer["bias_scale"] / layer["output_scale"]).view(-1, 1, 1)
        assert torch.equal(sums, layer["sums"])
        assert torch.equal(((sums * ratio).round() + layer["output_zero"]).clamp(0, layer["top"]), layer["output"])


def with_metadata(content, **changes):
    proto = onnx.load_model_from_string(content)
    onnx.helper.set_model_props(proto, {entry.key: entry.value for entry in proto.metadata_props} | changes)
    return proto.SerializeToString()


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda content: content[:50_000], "damaged"),
        (lambda content: content[:300_000] + bytes(64) + content[300_064:], "checksum"),
        (lambda content: content.replace(b"DepthToSpace", b"DepthToSpice"), "cannot run"),
        (lambda content: b"", "not written by"),
        (lambda content: with_metadata(content, format=""), "not written by"),
        (lambda content: with_metadata(content, version="2"), "newer rawlift"),
    ],
)
def test_a_damaged_foreign_or_newer_file_is_named(exported, tmp_path, spoil, cause):
    (tmp_path / "net.onnx").write_bytes(spoil(exported("fast-x1")[1].read_bytes()))
    with pytest.raises(rawlift.ModelError, match=cause):
        rawlift.restore(mosaic(32, 32), noise=NOISE, model=tmp_path / "net.onnx")
