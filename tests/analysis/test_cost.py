import pytest
import torch
from networks import SMALL_CFAT, stirred
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

import rawlift
from rawlift.analysis.cost import costs
from rawlift.ops import use_backend

SHUFFLES = {"lau": (False, False)}


def total(side, *arguments, **changes):
    with torch.device("meta"):
        model = rawlift.create_model(*arguments, **changes)
    return costs(model, side, side)[""]


@pytest.mark.parametrize(
    ("name", "changes", "parameters", "gmac"),
    [
        ("v4", {"deformable": False, "directional": False, **SHUFFLES}, 910_707, 41.080),
        ("v4", {"directional": False, **SHUFFLES}, 959_907, 43.156),
        ("v4", {"deformable": False, **SHUFFLES}, 901_347, 38.060),
        ("v4", SHUFFLES, 950_547, 40.136),
        ("v4", {"lau": (True, False)}, 872_573, 40.478),
        ("v4", {}, 794_599, 41.846),
        ("v4", {"noise": "variance"}, 796_327, 41.874),
        ("v4", {"noise": "variance", "scale": 4}, 796_327, 148.923),
        ("v1", {}, 655_700, 11.108),
        ("v2", {}, 794_023, 41.836),
        ("v3", {}, 724_861, 13.941),
    ],
)
def test_uddsformer_has_the_papers_counts(name, changes, parameters, gmac):
    found = total(256, f"uddsformer-{name}", **changes)
    assert found.parameters == parameters + 3072 * changes.get("deformable", True)  # The offset branches' norms.
    assert found.macs / 1e9 == pytest.approx(gmac, rel=0.01)


@pytest.mark.parametrize(
    ("name", "scale", "changes", "parameters", "gmac"),
    [
        ("cfat", 4, {}, 22_066_149, 109.72),
        ("cfat", 4, {"width": 192}, 25_005_793, 122.99),
        ("cfat-s", 4, {}, 14_354_209, 74.51),
        ("cfat", 4, {"width": 96}, 6_739_337, 38.38),
        ("cfat-l", 4, {}, 34_886_775, 172.68),
        ("cfat-r", 4, {}, 13_519_065, 67.74),
        ("cfat", 4, {"groups": "dsdsds"}, 26_339_691, 130.71),
        ("cfat", 2, {}, 21_918_437, 107.22),
        ("cfat", 3, {}, 22_103_077, 108.01),
    ],
)
def test_cfat_has_the_authors_counts(name, scale, changes, parameters, gmac):
    found = total(64, name, scale, **changes)
    assert found.parameters == parameters
    assert found.macs / 1e9 == pytest.approx(gmac, rel=0.005)


@torch.no_grad()
def test_modules_add_up_and_agree_with_pytorch():
    model = stirred(SMALL_CFAT)
    found = costs(model, 32, 32)
    with use_backend("plain"), sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as counter:
        model(torch.rand(1, 3, 32, 32))
    assert found[""].macs == pytest.approx(counter.get_total_flops() / 2, rel=0.03)
    assert found["groups"].macs == found["groups.0"].macs + found["groups.1"].macs
    assert found["stem"].activation_bytes == 4 * 16 * 32 * 32
