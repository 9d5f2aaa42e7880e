import re
from dataclasses import replace

import pytest
import torch
from networks import SMALL_CFAT, relative_error, stirred
from safetensors.torch import load_file

import rawlift
from rawlift.models.cfat import CFAT
from rawlift.models.cfat_config import CFATConfig
from rawlift.models.parts import PositionBias
from rawlift.models.skip import bicubic
from rawlift.ops import Windows, use_backend

RENAMED = {
    r"^conv_first": "stem",
    r"^patch_embed\.norm": "first_norm",
    r"^norm": "last_norm",
    r"^conv_after_body": "blend",
    r"^conv_before_upsample\.0": "tail.narrow",
    r"^upsample": "tail.enlarge",
    r"^conv_last": "tail.head",
    r"^layers": "groups",
    r"residual_group\.blocks": "units",
    r"residual_group\.overlap_attn": "overlapping",
    r"norm1": "norm",
    r"norm2": "mlp_norm",
    r"(attn\.)?relative_position_bias_table": "attention.position.table",
    r"(attn\.)?qkv": "attention.qkv",
    r"(attn\.)?proj\b": "attention.project",
    r"conv_block\.cab\.0": "channels.body.0",
    r"conv_block\.cab\.2": "channels.body.1",
    r"conv_block\.cab\.3\.attention\.1": "channels.squeeze",
    r"conv_block\.cab\.3\.attention\.3": "channels.excite",
    r"mlp\.fc1": "expand",
    r"mlp\.fc2": "contract",
}


def converted(theirs):
    """The authors' parameters under our names."""
    for name, tensor in theirs.items():
        for old, new in RENAMED.items():
            name = re.sub(old, new, name)
        if name.endswith("table"):  # Their overlapping table runs from query to key, and starts at a negative row.
            yield name, (tensor.roll(22 * 40, 0).flip(0) if "overlapping" in name else tensor).T
        elif name.endswith(("weight", "bias")):
            tensor = tensor[..., None, None] if tensor.ndim == 2 else tensor
            parts = zip(("queries", "pairs"), tensor.tensor_split([len(tensor) // 3]), strict=True)
            yield from (
                [(name.replace("qkv", ours), part) for ours, part in parts] if "qkv" in name else [(name, tensor)]
            )


@pytest.mark.parametrize("backend", ["plain", "float32"])
@torch.no_grad()
def test_the_authors_known_answer(shared, backend):
    golden = load_file(shared / "golden/cfat_x2_unshifted.safetensors")
    model = CFAT(CFATConfig(2, 12, 2, "ds", "rt", (0,), gate_squeeze=4))
    model.load_state_dict(dict(converted(golden)))
    with use_backend(backend):
        assert (model(golden["input"].float()) - golden["output"]).abs().max() < 1e-4


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"scale": 3, "skip": False, "true_offsets": True},
        {"scale": 4, "skip": False, "cwab": "separable"},
        {"cwab": "none", "ocfab": False, "interval": 0},
        {"units": "tt", "overlap": 1},
    ],
    ids=str,
)
def test_the_fused_network_and_its_gradients_match_the_definition(changes):
    model, x, found = stirred(replace(SMALL_CFAT, **changes)), torch.rand(2, 3, 32, 48), {}
    for backend in ("plain", "float32"):
        with use_backend(backend):
            gradients = torch.autograd.grad(model(x).square().mean(), list(model.parameters()))
            found[backend] = torch.no_grad()(model)(x), torch.cat([gradient.flatten() for gradient in gradients])
    assert found["plain"][0].shape == (2, 3, 32 * model.scale, 48 * model.scale)
    assert max(map(relative_error, found["float32"], found["plain"])) < 1e-3


@pytest.mark.parametrize("backend", ["plain", "float32"])
@torch.no_grad()
def test_given_gates_stand_for_pooled_ones(backend):
    model, x = stirred(SMALL_CFAT), torch.rand(1, 3, 32, 32)
    with use_backend(backend):
        torch.testing.assert_close(model(x, model.gates(x)), model(x))
        assert not torch.allclose(model(x, model.gates(x / 9)), model(x), atol=1e-6)


@torch.no_grad()
def test_an_untrained_network_with_a_skip_is_bicubic():
    x = torch.rand(1, 3, 16, 32)
    torch.testing.assert_close(CFAT(replace(SMALL_CFAT, scale=3))(x), bicubic(x, 3))


def test_true_offsets_follow_the_geometry():
    windows = Windows(4, triangles=True)
    bias, offsets = PositionBias(1, windows, true_offsets=True)()[:, 0], torch.tensor(windows.offsets())
    apart = offsets[:, :, None] - offsets[:, None]
    triples = torch.cat([apart, bias[..., None].detach()], 3).flatten(0, 2)
    assert len(triples.unique(dim=0)) == len(apart.flatten(0, 2).unique(dim=0)) == len(bias.unique())


def test_stochastic_depth_acts_in_training_only():
    model, x = stirred(replace(SMALL_CFAT, drop_path=0.5)), torch.rand(8, 3, 16, 16)
    assert not torch.equal(model(x), model(x))
    assert torch.equal(model.eval()(x), model(x))


def test_the_triangular_layer_stands_alone():
    layer, x = rawlift.TriangularAttention(8, 2, size=4), torch.rand(1, 8, 8, 8, requires_grad=True)
    layer(x)[0, :, 0, 3].sum().backward()
    assert x.grad[0, 0].nonzero().tolist() == layer.windows.offsets()[0].tolist()
    with pytest.raises(rawlift.UsageError, match="multiples of 8"):
        layer(x[..., :7])
