"""The forms for CUDA, forward and backward, against the plain definitions. Without a GPU, Triton interprets them."""

import pytest
import torch
from networks import CONFIGS, SMALL_CFAT, relative_error, stirred

from rawlift.models.cfat_layers import Gates
from rawlift.ops import plain

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
calls = pytest.importorskip("rawlift.ops.cuda.calls", reason="needs Triton", exc_type=ModuleNotFoundError)

CASES = {
    "attention": ([(2, 64, 8, 16), (2, 128, 8, 16), (2, 4, 8, 8)], 0),
    "attention-shifted": ([(1, 32, 16, 24), (1, 64, 16, 24), (2, 2, 8, 8)], 4),
    "attention-small": ([(3, 32, 4, 12), (3, 64, 4, 12), (2, 1, 4, 4)], 2),
    "attention-no-kernel": ([(1, 12, 8, 8), (1, 24, 8, 8), (2, 3, 8, 8)], 4),
    "sample": ([(2, 16, 7, 9), (2, 2, 7, 9)], 2),
    "conv": ([(2, 8, 5, 6), (4, 8, 1, 1), (4,), (2, 4, 5, 6)], True),
    "enlarge-2": ([(2, 3, 5, 6)], 2),
    "enlarge-4": ([(2, 3, 1, 6)], 4),
    "reassemble": ([(2, 3, 5, 6), (2, 9, 20, 24), (2, 3, 20, 24)], 4),
}


def with_gradients(operation, tensors, options):
    tensors = [tensor.clone().requires_grad_() for tensor in tensors]
    out = operation(*tensors, *options)
    pull = torch.randn(out.shape, generator=torch.Generator().manual_seed(1)).to(out)
    return [each.detach().cpu().double() for each in (out, *torch.autograd.grad(out, tensors, pull))]


@pytest.mark.parametrize("case", CASES)
def test_a_form_equals_its_definition(case):
    torch.manual_seed(0)
    name, (shapes, *options) = case.split("-")[0], CASES[case]
    tensors = [torch.randn(shape) for shape in shapes]
    expected = with_gradients(getattr(plain, name), [tensor.double() for tensor in tensors], options)
    with torch.autocast(DEVICE, torch.bfloat16, enabled=DEVICE == "cuda"):
        found = with_gradients(getattr(calls, name), [tensor.to(DEVICE) for tensor in tensors], options)
    for ours, theirs in zip(found, expected, strict=True):
        assert relative_error(ours, theirs) < (2e-2 if DEVICE == "cuda" else 1e-5)


@pytest.mark.parametrize("family", ["uddsformer", "cfat"])
def test_a_block_compiles_as_one_graph(family):
    if family == "cfat":
        block, others = stirred(SMALL_CFAT).groups[1].units[1], Gates
    else:
        block, others = stirred(CONFIGS["v4"]).groups[0][1], None
    x = torch.randn(1, len(block.norm.weight), 16, 32, device=DEVICE)
    whole = torch.compile(block.to(DEVICE), fullgraph=True, dynamic=False, backend="eager")
    found, expected = (each(x, others()) if others else each(x) for each in (whole, block))
    assert relative_error(found, expected) < 1e-2
