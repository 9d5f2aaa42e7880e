import itertools

import numpy as np
import pytest
import torch

from rawlift import ops
from rawlift.ops import Windows
from rawlift.ops.fuse import fuse
from rawlift.ops.windows import merge, partition


@pytest.mark.parametrize("size", [1, 4, 8, 16])
@pytest.mark.parametrize("interval", [1, 2, 3])
def test_triangles_partition_a_tile(size, interval):
    windows = Windows(size, triangles=True, interval=interval)
    assert windows.offsets().shape == (4 * interval**2, size**2, 2)
    assert sorted(map(tuple, windows.offsets().reshape(-1, 2))) == list(np.ndindex(windows.period, windows.period))


def test_triangles_are_the_authors():
    tile = np.full((8, 8), "")
    for letter, offsets in zip("URBL", Windows(4, triangles=True).offsets(), strict=True):
        tile[tuple(offsets.T)] = letter
    assert " ".join(map("".join, tile)) == "LUUUUUUU LLUUUUUR LLLUUURR LLLLURRR LLLBRRRR LLBBBRRR LBBBBBRR BBBBBBBR"


@pytest.mark.parametrize(("triangles", "interval", "shift"), list(itertools.product((False, True), (1, 2), (0, 8, 24))))
def test_merging_undoes_the_partition(triangles, interval, shift):
    x, windows = torch.rand(2, 3, 64, 128), Windows(16, triangles, interval, shift)
    assert torch.equal(merge(partition(x, windows), windows, 64, 128), x)


@pytest.mark.parametrize("backend", ["plain", "float32"])
@pytest.mark.parametrize("shape", [(64, 64), (64, 128), (192, 64)])
@pytest.mark.parametrize("shift", [0, 8, 16, 24])
@pytest.mark.parametrize("interval", [1, 2])
@pytest.mark.parametrize("triangles", [False, True])
@torch.no_grad()
def test_no_token_attends_across_the_wrap_around(triangles, interval, shift, shape, backend):
    """With equal logits, each token gets the mean of the window that it would have on an endless plane."""
    windows, values = Windows(16, triangles, interval, shift), torch.rand(1, 1, *shape)
    pattern = np.empty((windows.period,) * 2, int)
    pattern[*windows.offsets().T] = np.arange(len(windows.offsets()))
    (down, y), (across, x) = (divmod(place - shift, windows.period) for place in np.indices(shape))
    owners = np.unique((down * 100 + across) * 100 + pattern[y, x], return_inverse=True)[1].ravel()
    expected = (np.bincount(owners, values.ravel()) / np.bincount(owners))[owners]
    bias, maps = torch.zeros(1, 1, 256, 256), (0 * values, torch.cat([values, values], 1))
    with ops.use_backend(backend):
        found = fuse(torch.nn.Module(), lambda *x: ops.window_attention(*x, bias, windows), *maps)
    np.testing.assert_allclose(found.ravel(), expected, atol=1e-5)
