import pytest
import torch
from networks import CONFIGS, relative_error, stirred
from torch.nn import functional as F

import rawlift
from rawlift.models.config import Config, Group
from rawlift.models.skip import malvar
from rawlift.models.uddsformer import UDDSFormer
from rawlift.ops import use_backend

NOISE = torch.tensor(1e-3).view(1, 1, 1, 1), torch.tensor(1e-5).view(1, 1, 1, 1)


@pytest.mark.parametrize("name", CONFIGS)
@pytest.mark.parametrize("shape", [(32, 32), (96, 288)])
def test_the_fused_network_matches_the_definition(name, shape):
    model = stirred(CONFIGS[name])
    packed = model.encode(torch.rand(2, 1, *shape), *NOISE)
    results = {}
    for backend in ("plain", "float32", "bfloat16"):
        with torch.no_grad(), use_backend(backend):
            results[backend] = model(packed)
    assert results["plain"].shape == (2, 3, shape[0] * model.scale, shape[1] * model.scale)
    assert relative_error(results["float32"], results["plain"]) < 1e-4
    assert relative_error(results["bfloat16"], results["plain"]) < 3e-2


@pytest.mark.parametrize("name", CONFIGS)
def test_gradients_match_the_definition(name):
    model = stirred(CONFIGS[name])
    packed, gradients = model.encode(torch.rand(3, 1, 32, 64), *NOISE), {}
    for backend in ("plain", "float32"):
        with use_backend(backend):
            found = torch.autograd.grad(model(packed).square().mean(), list(model.parameters()))
        gradients[backend] = torch.cat([gradient.flatten() for gradient in found])
    assert relative_error(gradients["float32"], gradients["plain"]) < 1e-3


@torch.no_grad()
def test_changed_weights_are_noticed():
    model = stirred(CONFIGS["v3"])
    packed = model.encode(torch.rand(1, 1, 32, 32), *NOISE)
    before = model(packed)
    model.head.bias.data += 1
    torch.testing.assert_close(model(packed), before + 1)


@pytest.mark.parametrize("factor", [2, 4, 8])
@torch.no_grad()
def test_an_untrained_network_with_a_skip_is_malvar_and_bicubic(factor):
    model, mosaic = UDDSFormer(Config((Group("c", 8, factor),), "shuffle", "none", skip=True)), torch.rand(1, 1, 32, 32)
    expected, inner = (
        F.interpolate(malvar(mosaic), scale_factor=factor // 2, mode="bicubic"),
        slice(2 * factor, -2 * factor),
    )
    torch.testing.assert_close(model(model.encode(mosaic, *NOISE))[..., inner, inner], expected[..., inner, inner])


def test_malvar_is_exact_on_ramps():
    ramp = torch.arange(16.0)[:, None] + 2 * torch.arange(16.0)
    torch.testing.assert_close(malvar(ramp[None, None])[0, :, 2:-2, 2:-2], ramp[2:-2, 2:-2].expand(3, -1, -1))


@torch.no_grad()
def test_each_stage_of_a_pipeline_gets_the_prediction_before_it():
    model = stirred(CONFIGS["pipeline"])
    raw, small, large = model.predictions(torch.rand(1, 5, 16, 16))
    assert [x.shape[1:] for x in (raw, small, large)] == [(4, 16, 16), (3, 32, 32), (3, 64, 64)]
    assert torch.equal(model.later[0](raw), small)
    assert torch.equal(model.later[1](small), large)


@pytest.mark.parametrize("shape", [(1, 4, 16, 16), (1, 5, 12, 16)])
def test_a_tensor_that_does_not_fit_is_named(shape):
    with pytest.raises(rawlift.UsageError, match="5 channels and sides that are multiples of 8"):
        stirred(CONFIGS["v3"])(torch.rand(shape))


def test_an_unknown_architecture_is_named():
    with pytest.raises(rawlift.ModelError, match="uddsformer-v9"):
        rawlift.create_model("uddsformer-v9")
