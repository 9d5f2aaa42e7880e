"""The attention block and LAU against the paper's equations, written out pixel by pixel."""

import itertools
import math

import pytest
import torch
from networks import stirred
from torch.nn import functional as F

from rawlift.models.config import Config, Group
from rawlift.ops import plain

HEIGHT, WIDTH, C = 16, 24, 8
PIXELS = list(itertools.product(range(HEIGHT), range(WIDTH)))


def conv(layer, x):
    return F.conv2d(x, layer.weight, layer.bias, padding=layer.padding, groups=layer.groups)


def norm(layer, x):
    normal = (x - x.mean(0)) / (x.var(0, correction=0) + 1e-5).sqrt()
    return normal * layer.weight[:, None, None] + layer.bias[:, None, None]


def bilinear(x, row, column):
    row, column = min(max(row, 0), x.shape[1] - 1), min(max(column, 0), x.shape[2] - 1)
    corners = itertools.product({math.floor(row), math.ceil(row)}, {math.floor(column), math.ceil(column)})
    return sum((1 - abs(row - r)) * (1 - abs(column - c)) * x[:, r, c] for r, c in corners)


@pytest.mark.parametrize("shift", [0, 4])
@torch.no_grad()
def test_the_block_is_eq_3_to_8(shift):
    block = stirred(Config((Group("aa", C),), head_width=4)).groups[0][shift > 0].double()
    for weight in (block.position_bias, block.queries.weight, block.pairs.weight, block.near.project.weight):
        weight.normal_(0, 0.6)
    x = torch.randn(C, HEIGHT, WIDTH, dtype=torch.float64)
    u = norm(block.norm, x)
    moves = 2 * sum(conv(b.project, F.gelu(norm(b.norm, conv(b.depthwise, u)))) for b in (block.near, block.far)).tanh()
    sampled, z = torch.empty_like(u), torch.zeros_like(u)
    for r, c in PIXELS:
        sampled[:, r, c] = bilinear(u, r + moves[1, r, c].item(), c + moves[0, r, c].item())
    q, (k, v) = conv(block.queries, u), conv(block.pairs, sampled).chunk(2)
    for (r, c), head in itertools.product(PIXELS, range(2)):
        own = slice(4 * head, 4 * head + 4)
        column = [(i, c, r - i) for i in range(HEIGHT) if (i - shift) // 8 == (r - shift) // 8]
        row = [(r, j, c - j) for j in range(WIDTH) if (j - shift) // 8 == (c - shift) // 8]
        for keys, table in zip((column, row), block.position_bias[:, head], strict=True):
            logits = torch.stack([q[own, r, c] @ k[own, i, j] / 2 + table[offset + 7] for i, j, offset in keys])
            z[own, r, c] += sum(a * v[own, i, j] for a, (i, j, _) in zip(logits.softmax(0), keys, strict=True))
    y = x + conv(block.project, z)
    expected = y + conv(block.contract, F.gelu(conv(block.expand, norm(block.mlp_norm, y))))
    torch.testing.assert_close(block(x[None])[0], expected)


@pytest.mark.parametrize("factor", [2, 4])
@torch.no_grad()
def test_lau_is_eq_9_to_12(factor):
    lau = stirred(Config((Group("", C, factor),))).upsamplers[0].double()
    x, up = torch.randn(C, 3, 5, dtype=torch.float64), torch.empty(C, 3 * factor, 5 * factor, dtype=torch.float64)
    fine = list(itertools.product(range(3 * factor), range(5 * factor)))
    for r, c in fine:
        up[:, r, c] = bilinear(x, (r + 0.5) / factor - 0.5, (c + 0.5) / factor - 0.5)
    weights = conv(lau.guide[2], F.gelu(conv(lau.guide[1], F.gelu(conv(lau.guide[0], up))))).softmax(0)
    values, gathered = conv(lau.values, x), torch.zeros_like(up)
    for (r, c), d in itertools.product(fine, range(9)):
        i, j = min(max(r // factor + d // 3 - 1, 0), 2), min(max(c // factor + d % 3 - 1, 0), 4)
        gathered[:, r, c] += weights[d, r, c] * values[:, i, j]
    expected = conv(lau.refine[1], conv(lau.refine[0], up + lau.alpha * gathered)).relu()
    torch.testing.assert_close(lau(x[None])[0], expected)


def test_no_token_attends_across_the_wrap_around():
    """With each token's place as its value, what a query gets back lies within a window's width of it."""
    places = torch.stack(torch.meshgrid(torch.arange(32.0), torch.arange(48.0), indexing="ij"))[None]
    zeros = torch.zeros_like(places)
    out = plain.attention(zeros, torch.cat([zeros, places], 1), torch.zeros(2, 1, 8, 8), 4) / 2
    assert (out - places).abs().max() == 1.75
    assert out[0, :, 0, 0].tolist() == [0.75, 0.75]
