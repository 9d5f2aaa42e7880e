import numpy as np
import pytest
import torch

from rawlift import ops
from rawlift.ops.cpu import jobs
from rawlift.ops.cpu.simd import HAS_BFLOAT16
from rawlift.ops.fuse import fuse
from rawlift.ops.graph import Node, calls_behind

pytestmark = pytest.mark.skipif(not HAS_BFLOAT16, reason="this CPU has no bfloat16 products")
WIDTH = 12


def networks():
    """Each with how many of its maps are in pairs."""
    torch.manual_seed(0)

    def conv(inputs, outputs, size=1, **options):
        weights = torch.randn(outputs, inputs, size, size) / (size * inputs**0.5), torch.randn(outputs) / 4
        return lambda x, base=None: ops.conv(x, *weights, base, **options)

    def depthwise(size):
        weights = torch.randn(WIDTH, 1, size, size) / size, torch.randn(WIDTH)
        return lambda x: ops.depthwise(norm(x), *weights)

    def attention(heads, shift):
        """Shifted windows overhang their maps, so a stem and a head stand around them, as in a network."""
        bias, same = (
            torch.randn(2, heads, 8, 8),
            (torch.eye(9)[4].view(3, 3).repeat(WIDTH, 1, 1, 1), torch.zeros(WIDTH)),
        )

        def block(x):
            return square(ops.attention(square(u := norm(x)), double(u), bias, shift), x)

        return lambda x: ops.depthwise(block(ops.depthwise(x, *same)), *same)

    def sample(reach):
        return lambda x: square(ops.sample(norm(x), offsets(x), reach))

    def unit(hidden, size):
        first, second = conv(WIDTH, hidden, size), conv(hidden, WIDTH, size, gelu=True)
        return lambda x: second(first(x), x)

    def norm(x):
        return ops.layer_norm(x, *affine)

    def wide(inputs, hidden):
        """Each convolution holds the next back by a row, so bands of 2 and 6 rows occur."""
        stem, first = conv(WIDTH, inputs, 3), conv(inputs, hidden, 3, repeat=True)
        second, head = conv(hidden, inputs, 3, gelu=True), conv(inputs, 24, 3)
        return lambda x: head(second(first(y := stem(x)), y))

    affine = 1 + torch.randn(WIDTH) / 4, torch.randn(WIDTH) / 4
    square, double, offsets = conv(WIDTH, WIDTH), conv(WIDTH, 2 * WIDTH), conv(WIDTH, 2, exact=True)
    exact, repeating = conv(WIDTH, 5, exact=True), conv(WIDTH, 5, 3, repeat=True)
    return {
        "MLP": (unit(22, 1), 1),
        "unit": (unit(22, 3), 1),
        "Winograd": (wide(24, 32), 1),
        "partly Winograd": (wide(26, 24), 1),
        "odd width": (unit(7, 3), 0),
        "repeated edges": (lambda x: repeating(norm(x)), 1),
        "exact": (lambda x: exact(norm(x)), 0),
        "residual": (lambda x: square(y := square(x), y), 0),
        "also needed whole": (lambda x: square(u := norm(x), u), 1),
        "odd heads": (attention(4, 4), 1),
        **{f"attention shifted by {shift}": (attention(2, shift), 4) for shift in (0, 4)},
        **{f"depthwise {size}": (depthwise(size), 1) for size in (3, 7)},
        "sample": (sample(2), 2),
    }


@pytest.mark.parametrize("size", [(8, 16), (40, 112)])
@pytest.mark.parametrize("case", networks())
@torch.no_grad()
def test_maps_in_pairs_give_the_definition_at_every_pixel(case, size, monkeypatch):
    (network, twins), x = networks()[case], torch.randn(2, WIDTH, *size)
    for name in "maps", "scratch":  # What no call has written must not count, even with a weight of zero.
        monkeypatch.setattr(jobs._local, name, np.full(2**21, -1, np.int32).view(np.float32), raising=False)
    with ops.use_backend("bfloat16"):
        assert sum(not node.operation for node, _ in calls_behind(network(Node.like(x)))) == twins
        assert (fuse(torch.nn.Module(), network, x) - network(x)).abs().max() < 0.08
