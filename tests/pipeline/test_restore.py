import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from networks import CONFIGS, stirred

import rawlift
from rawlift.pipeline.tiling import plan_tiles
from rawlift.sensor.bayer import PATTERNS, channels
from rawlift.sensor.geometry import Rect


@given(st.sampled_from(PATTERNS), st.integers(2, 70), st.integers(2, 70), st.sampled_from([1, 2, 4]))
def test_any_pattern_and_size_keeps_a_flat_colour(pattern, height, width, scale):
    colour = np.array([0.2, 0.5, 0.35])
    result = rawlift.restore(colour[channels(pattern, (height, width))], pattern, (0, 0), scale)
    assert (result.shape, result.dtype) == ((height * scale, width * scale, 3), np.float32)
    assert abs(result - colour).max() < 0.01


@pytest.mark.parametrize("pattern", PATTERNS)
def test_a_ramp_stays_in_place(pattern):
    ramp = np.add.outer(np.arange(48) * 0.008, np.arange(50) * 0.01)
    assert abs(rawlift.restore(ramp, pattern, (0, 0)) - ramp[..., None])[4:-4, 4:-4].mean() < 0.002


@given(st.integers(1, 5000), st.integers(1, 5000), st.sampled_from([32, 256]), st.integers(1, 8))
def test_tiles_cover_the_region_once(width, height, align, workers):
    covered = np.zeros((height + 5, width + 3), np.uint8)
    for tile in plan_tiles(Rect(3, 5, width, height), 1024, 32, align, workers):
        covered[tile.slices] += 1
        assert (tile.x - 3) % align == (tile.y - 5) % align == 0
    assert (covered[5:, 3:] == 1).all()
    assert covered.sum() == width * height


def test_a_module_is_taken_and_the_input_is_left_alone():
    mosaic = np.random.default_rng(0).random((32, 32), np.float32)
    kept = mosaic.copy()
    assert rawlift.restore(mosaic, model=stirred(CONFIGS["v4"])).shape == (64, 64, 3)
    assert (mosaic == kept).all()


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"mosaic": np.zeros((8, 8), np.uint16)}, "floats"),
        ({"mosaic": np.zeros((8, 8, 3))}, "H x W"),
        ({"mosaic": np.full((8, 8), np.nan)}, "NaN"),
        ({"mosaic": np.broadcast_to(0.0, (30000, 30000))}, "400 megapixels"),
        ({"pattern": "RGB"}, "pattern"),
        ({"noise": (-1, 0)}, "noise"),
        ({"noise": 0.1}, "noise"),
        ({"scale": 3}, "scale"),
        ({"device": "abacus"}, "not a device"),
        ({"threads": 0}, "threads"),
    ],
)
def test_a_wrong_argument_is_named(change, cause):
    with pytest.raises(rawlift.UsageError, match=cause):
        rawlift.restore(**{"mosaic": np.zeros((8, 8))} | change)
