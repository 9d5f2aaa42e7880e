"""Each kernel, forward and backward, against autograd of its plain definition in float64."""

import pytest
import torch

from rawlift import ops
from rawlift.ops import plain


def error(a, b):
    return ((a.double() - b).norm() / b.norm()).item()


def cases(height, width):
    def maps(channels, factor=1):
        return torch.randn(3, channels, height * factor, width * factor)

    def weights(*shape):
        return torch.randn(*shape) / (shape[1] * shape[2] * shape[3]) ** 0.5, torch.randn(shape[0])

    return {
        "linear": ("conv", [maps(16), *weights(24, 16, 1, 1), maps(24)], {"gelu": True}),
        "odd-conv": ("conv", [maps(5), *weights(3, 5, 3, 3), maps(3)], {}),
        "conv": ("conv", [maps(8), *weights(16, 8, 3, 3)], {"gelu": True}),
        "depthwise-3": ("depthwise", [maps(5), *weights(5, 1, 3, 3)], {}),
        "depthwise-7": ("depthwise", [maps(5), *weights(5, 1, 7, 7)], {}),
        "norm": ("layer_norm", [maps(12) + 30, torch.randn(12), torch.randn(12)], {}),
        "sample": ("sample", [maps(5), maps(2), 2], {}),
        "attention": ("attention", [maps(12), maps(24), torch.randn(2, 3, 8, 8), 0], {}),
        "shifted": ("attention", [maps(12), maps(24), torch.randn(2, 3, 8, 8), 4], {}),
        "enlarge-2": ("enlarge", [maps(3), 2], {}),
        "enlarge-4": ("enlarge", [maps(3), 4], {}),
        "reassemble-2": ("reassemble", [maps(3), maps(9, 2), maps(3, 2), 2], {}),
        "reassemble-4": ("reassemble", [maps(3), maps(9, 4), maps(3, 4), 4], {}),
    }


def with_gradients(function, arguments, options, dtype):
    arguments = [a.to(dtype).detach().requires_grad_() if torch.is_tensor(a) else a for a in arguments]
    out = function(*arguments, **options)
    upstream = torch.randn(out.shape, generator=torch.Generator().manual_seed(1)).to(dtype)
    return out, *torch.autograd.grad(out, [a for a in arguments if torch.is_tensor(a)], upstream)


@pytest.mark.parametrize("backend", ["float32", "bfloat16"])
@pytest.mark.parametrize("size", [(8, 16), (40, 80)])
@pytest.mark.parametrize("case", cases(8, 16))
def test_kernel_matches_the_definition(case, size, backend):
    torch.manual_seed(0)
    name, arguments, options = cases(*size)[case]
    expected = with_gradients(getattr(plain, name), arguments, options, torch.float64)
    with ops.use_backend(backend):
        found = with_gradients(getattr(ops, name), arguments, options, torch.float32)
    assert "rawlift" in found[0].grad_fn.name()
    limit = 6e-3 if (name, backend) == ("conv", "bfloat16") else 1e-4
    assert max(error(a, b) for a, b in zip(found, expected, strict=True)) < limit


@pytest.mark.parametrize(
    "case", ["linear", "odd-conv", "depthwise-3", "norm", "sample", "shifted", "enlarge-2", "reassemble-2"]
)
def test_operation_passes_opcheck(case):
    import rawlift.ops.cpu.autograd  # noqa: F401

    name, arguments, options = cases(8, 16)[case]
    arguments = [a.requires_grad_() if torch.is_tensor(a) else a for a in arguments]
    assert set(torch.library.opcheck(getattr(torch.ops.rawlift, name).default, arguments, options).values()) == {
        "SUCCESS"
    }


def test_sampling_learns_from_offsets_of_zero():
    x, offsets = torch.arange(16.0).expand(1, 1, 8, 16), torch.zeros(1, 2, 8, 16, requires_grad=True)
    ops.sample(x, offsets, 2).sum().backward()
    assert torch.allclose(offsets.grad[0, 0, :, :-1], torch.tensor(2.0))
    assert not offsets.grad[0, 1].any()


def test_settings_without_a_kernel_use_the_definition():
    arguments = torch.randn(1, 4, 8, 16), torch.randn(1, 8, 8, 16), torch.randn(2, 2, 4, 4), 2
    assert torch.equal(ops.attention(*arguments), plain.attention(*arguments))
