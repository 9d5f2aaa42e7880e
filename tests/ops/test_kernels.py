"""Each kernel, forward and backward, against autograd of its plain definition in float64."""

import pytest
import torch
from networks import relative_error

from rawlift import ops
from rawlift.models.parts import Conv, add_rounding
from rawlift.ops import plain
from rawlift.ops.cpu import autograd
from rawlift.ops.fuse import fuse


def cases(height, width):
    """A network of maps and then weights, with some of each."""

    def maps(channels):
        return torch.randn(3, channels, height, width)

    def weights(*shape):
        return torch.randn(*shape) / (shape[1] * shape[2] * shape[3]) ** 0.5, torch.randn(shape[0])

    def attention(shift):
        return (
            lambda q, pairs, bias: ops.attention(q, pairs, bias, shift),
            [maps(12), maps(24)],
            [torch.randn(2, 3, 8, 8)],
        )

    def reassemble(factor):
        def network(x, logits, base):
            return ops.reassemble(x, ops.enlarge(logits, factor), ops.enlarge(base, factor), factor)

        return network, [maps(3), maps(9), maps(3)], []

    def shuffle(factor):
        return lambda x: ops.shuffle(ops.add(ops.relu(x), x), factor), [maps(2 * factor**2)], []

    def windows(kinds=1, **settings):
        layout = ops.Windows(**settings)
        return (
            lambda q, pairs, bias: ops.window_attention(q, pairs, bias, layout),
            [maps(10), maps(20)],
            [torch.randn(kinds, 2, layout.size**2, layout.offsets(keys=True).shape[1])],
        )

    def gated(x, *w):
        return ops.gate(x, ops.relu(ops.conv(ops.pool(x), *w), 0.1), ops.gelu(x), 0.7)

    return {
        "windows-shifted": windows(size=8, shift=4),
        "windows-triangles": windows(4, size=4, triangles=True, shift=10),
        "windows-sparse": windows(size=2, triangles=True, interval=2, shift=3),
        "windows-overlapping": windows(size=8, margin=1),
        "conv-gate": (gated, [maps(6) + torch.randn(3, 6, 1, 1)], weights(6, 6, 1, 1)),
        "quantize": (
            lambda x, base, grid: ops.quantize(x, grid, 15, base, gelu=True),
            [(maps(4) * 4).round() / 4, maps(4)],  # Coarse values, of which none is near a tie.
            [torch.tensor([0.11, 1.0])],
        ),
        "conv-1": (lambda x, base, *w: ops.conv(x, *w, base, gelu=True), [maps(16), maps(24)], weights(24, 16, 1, 1)),
        "conv-odd": (lambda x, base, *w: ops.conv(x, *w, base), [maps(5), maps(3)], weights(3, 5, 3, 3)),
        "conv-twice": (lambda x, *w: ops.conv(ops.conv(x, *w), *w, x, gelu=True), [maps(8)], weights(8, 8, 3, 3)),
        "depthwise-3": (ops.depthwise, [maps(5)], weights(5, 1, 3, 3)),
        "depthwise-7": (ops.depthwise, [maps(5)], weights(5, 1, 7, 7)),
        "norm": (ops.layer_norm, [maps(12) + 30], [torch.randn(12), torch.randn(12)]),
        "sample": (lambda x, offsets: ops.sample(x, offsets, 2), [maps(5), maps(2)], []),
        "attention": attention(0),
        "shifted": attention(4),
        "reassemble-2": reassemble(2),
        "reassemble-4": reassemble(4),
        "shuffle-2": shuffle(2),
        "shuffle-8": shuffle(8),
    }


def with_gradients(network, maps, weights, dtype):
    """In float64 there are no kernels, so the definitions run."""
    maps, weights = ([t.to(dtype).detach().requires_grad_() for t in group] for group in (maps, weights))
    out = fuse(torch.nn.Module(), lambda *x: network(*x, *weights), *maps)
    upstream = torch.randn(out.shape, generator=torch.Generator().manual_seed(1)).to(dtype)
    return out, *torch.autograd.grad(out, maps + weights, upstream)


@pytest.mark.parametrize("backend", ["float32", "bfloat16"])
@pytest.mark.parametrize("size", [(8, 16), (40, 80)])
@pytest.mark.parametrize("case", cases(8, 16))
def test_kernel_matches_the_definition(case, size, backend, threads):
    torch.manual_seed(0)
    network = cases(*size)[case]
    with ops.use_backend(backend), threads(2):
        found, expected = (with_gradients(*network, dtype) for dtype in (torch.float32, torch.float64))
    assert "rawlift" in found[0].grad_fn.name()
    limit = 6e-3 if case.startswith(("conv", "windows")) and backend == "bfloat16" else 1e-4
    assert max(relative_error(a, b) for a, b in zip(found, expected, strict=True)) < limit


@pytest.mark.parametrize("case", [case for case in cases(8, 16) if case.startswith(("windows", "conv-gate"))])
@torch.no_grad()
def test_whole_maps_are_shared_among_threads(case, threads):
    network, maps, weights = cases(40, 80)[case]
    with threads(3), ops.use_backend("float32"):
        found = fuse(torch.nn.Module(), lambda *x: network(*x, *weights), *maps)
    assert relative_error(found, network(*maps, *weights)) < 1e-4


def shortcuts():
    def weights(*shape):
        return torch.randn(*shape) / shape[1], torch.randn(shape[0])

    norm, thin, rgb = (torch.randn(6), torch.randn(6)), weights(2, 6, 1, 1), weights(3, 6, 3, 3)
    wide, nine = weights(11, 6, 3, 3), weights(9, 6, 3, 3)

    def projected(x, base=None):
        return ops.conv(ops.layer_norm(x, *norm), *thin, base, gelu=True)

    def lau(factor):
        return lambda x: ops.reassemble(x, ops.conv(fine := ops.enlarge(x, factor), *nine), fine, factor)

    return {
        "after a norm": lambda x: projected(x, projected(x)),
        "to RGB": lambda x: ops.conv(ops.gelu(x), *rgb),
        "ReLU": lambda x: ops.relu(ops.conv(x, *wide)),
        "ReLU of a sum": lambda x: ops.relu(ops.conv(x, *wide, ops.conv(x, *wide))),
        **{f"enlarged {factor} times": lau(factor) for factor in (2, 4, 8)},
    }


@pytest.mark.parametrize("size", [(8, 16), (24, 112)])
@pytest.mark.parametrize("case", shortcuts())
@torch.no_grad()
def test_a_shortcut_matches_the_definition_at_every_pixel(case, size):
    torch.manual_seed(0)
    network, x = shortcuts()[case], torch.randn(2, 6, *size)
    with ops.use_backend("float32"):
        assert (fuse(torch.nn.Module(), network, x) - network(x)).abs().max() < 5e-4


@pytest.mark.parametrize(
    "case",
    [
        "conv-odd",
        "conv-gate",
        "depthwise-3",
        "norm",
        "sample",
        "shifted",
        "windows-sparse",
        "reassemble-2",
        "shuffle-2",
    ],
)
def test_operation_passes_opcheck(case):
    network, maps, weights = cases(8, 16)[case]
    for tensor in (*maps, *weights):
        tensor.requires_grad_()
    arguments = autograd.prepare(lambda *x: network(*x, *weights), maps)
    assert set(torch.library.opcheck(autograd.network, arguments).values()) == {"SUCCESS"}


def test_sampling_learns_from_offsets_of_zero():
    x, offsets = torch.arange(16.0).expand(1, 1, 8, 16), torch.zeros(1, 2, 8, 16, requires_grad=True)
    fuse(torch.nn.Module(), lambda *maps: ops.sample(*maps, 2), x, offsets).sum().backward()
    assert torch.allclose(offsets.grad[0, 0, :, :-1], torch.tensor(2.0))
    assert not offsets.grad[0, 1].any()


def test_settings_without_a_kernel_use_the_definition():
    maps, bias = (torch.randn(1, 4, 8, 16), torch.randn(1, 8, 8, 16)), torch.randn(2, 2, 4, 4)
    found = fuse(torch.nn.Module(), lambda *x: ops.attention(*x, bias, 2), *maps)
    assert torch.equal(found, plain.attention(*maps, bias, 2))


@pytest.mark.parametrize(
    ("inputs", "outputs", "size", "bits"), [(8, 16, 1, "W8A8"), (10, 3, 3, "W8A8"), (3, 9, 3, "W4A6")]
)
@torch.no_grad()
def test_products_of_bytes_match_the_simulation(inputs, outputs, size, bits):
    torch.manual_seed(0)
    layer, x, base = (
        Conv(inputs, outputs, size, gelu=True),
        torch.randn(1, inputs, 16, 96),
        torch.randn(1, outputs, 16, 96),
    )
    add_rounding(layer, bits)
    layer.bias.normal_(0, 0.1)
    layer.rounding.set_ranges(layer.weight.abs().amax((1, 2, 3)), torch.tensor([[0.2, 2.5], [0.7, 0.9]]))
    found = fuse(layer, lambda *maps: layer(*maps, -0.5), x, base)
    levels = (found - layer(x, base, -0.5)).abs() / (0.5 * layer.rounding.grids()[1, 0])
    assert levels.max() < 2.01  # A few values lie so near a tie that the shorter GELU moves them.
    assert levels.mean() < 0.2
