import numpy as np
import pytest
from rawfiles import BLACK, WHITE, counts_of, grey, mosaic_of, noisy, patches

from rawlift.sensor.geometry import Rect
from rawlift.sensor.levels import blown_from, find_white, normalise

RAMP = mosaic_of(grey(np.tile(np.linspace(0.1, 1.2, 256), (128, 1))))


def test_each_site_has_its_black_and_nothing_is_clipped():
    counts = np.tile([[100, 110], [120, 130]], (2, 3))[:3, :5] - 10
    assert np.allclose(normalise(counts.astype(np.uint16), (100, 110, 120, 130), 1130), -0.01)


@pytest.mark.parametrize("scatter", [0, 6])
def test_early_clipping_is_found(scatter):
    counts = noisy(np.minimum(counts_of(noisy(RAMP)), 13500).astype(float), 0, scatter**2).round()
    counts[5, 5] = WHITE
    assert 13500 - 4 * scatter <= find_white(counts, BLACK, WHITE) <= 13500 - scatter


@pytest.mark.parametrize(
    "mosaic",
    [noisy(RAMP), noisy(RAMP * 0.7), RAMP * 0.7, noisy(np.full((128, 128), 0.8), 1e-5), mosaic_of(patches() * 2)],
    ids=["clips at white", "ramp", "clean ramp", "bright wall", "clean chart"],
)
def test_a_bright_scene_is_not_taken_for_clipping(mosaic):
    assert find_white(counts_of(mosaic), BLACK, WHITE) == WHITE


def test_blown_marks_each_colour_apart_and_ignores_lone_samples():
    scene = np.full((32, 32, 3), 0.3)
    scene[8:24, 8:24, 1] = 1
    mosaic = mosaic_of(scene, "GRBG").astype(np.float32)
    mosaic[2, 3] = 1
    levels = blown_from(mosaic, "GRBG", Rect(0, 0, 32, 32), 1)
    mask = levels <= 0.3
    assert (levels[0, 1:4, 2:5] < 1).all() and (levels[2] == np.inf).all()
    assert mask[1, 9:23, 9:23].all() and mask.sum() == 14 * 14
    assert np.array_equal(blown_from(mosaic, "GRBG", Rect(9, 7, 10, 5), 1), levels[:, 7:12, 9:19])
