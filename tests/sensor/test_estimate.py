import numpy as np
import pytest
from rawfiles import grey, mosaic_of, noisy
from skimage import data, filters

from rawlift import Noise, UsageError, estimate_noise

RAMP = np.tile(np.linspace(0.005, 0.7, 384), (256, 1))


def sigma(noise, level):
    return np.sqrt(noise[0] * level + noise[1])


@pytest.mark.parametrize("truth", [(2e-4, 3e-8), (3e-3, 1e-5), (1.2e-2, 2.2e-4), (0, 1.5e-3)])
def test_both_parts_are_measured(truth):
    levels = np.array([0.03, 0.2, 0.6])
    assert sigma(estimate_noise(noisy(RAMP, *truth)), levels) == pytest.approx(sigma(truth, levels), rel=0.1)


@pytest.mark.parametrize("texture", [data.grass, data.gravel, data.brick])
def test_texture_is_not_noise(texture):
    clean = mosaic_of(grey(filters.gaussian((texture() / 255) ** 2.2 * 0.8, sigma=0.5)))  # As through a sharp lens.
    truth, level = (3e-3, 1e-5), np.median(clean)
    assert sigma(estimate_noise(noisy(clean, *truth)), level) == pytest.approx(sigma(truth, level), rel=0.1)


def test_clipping_row_pattern_and_hot_pixels_do_not_count():
    rng = np.random.default_rng(0)
    mosaic = noisy(RAMP * 2.5, 1e-3, 1e-6) + rng.normal(0, 0.01, (256, 1))
    mosaic[rng.random(mosaic.shape) < 5e-4] = 1
    assert sigma(estimate_noise(mosaic.clip(0, 1)), 0.3) == pytest.approx(sigma((1e-3, 1e-6), 0.3), rel=0.08)


def test_a_hint_settles_only_what_the_picture_leaves_open():
    truth = Noise(1e-4, 4e-5)
    dark = noisy(np.full((256, 256), 0.01), *truth)
    assert sigma(estimate_noise(dark, truth), 0.8) == pytest.approx(sigma(truth, 0.8), rel=0.15)
    assert sigma(estimate_noise(dark, Noise(1e-2, 1e-3)), 0.01) == pytest.approx(sigma(truth, 0.01), rel=0.05)
    assert estimate_noise(dark[:8], truth) == truth


@pytest.mark.parametrize("mosaic", [np.zeros((64, 64)), np.ones((64, 64)), RAMP, np.eye(2), RAMP[:16, :16]])
def test_no_noise_is_measured_as_none(mosaic):
    assert sigma(estimate_noise(mosaic), 0.5) < 1e-4


@pytest.mark.parametrize("mosaic", [np.zeros((32, 32, 3)), np.zeros((32, 32), np.uint16), np.full((32, 32), np.nan)])
def test_what_is_no_mosaic_is_refused(mosaic):
    with pytest.raises(UsageError, match="mosaic"):
        estimate_noise(mosaic)
