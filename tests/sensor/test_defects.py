import numpy as np
import pytest
from rawfiles import grey, mosaic_of, noisy

from rawlift import Noise
from rawlift.sensor.defects import repair_defects

NOISE = Noise(1e-3, 4e-6)


def test_hot_and_dead_pixels_go_wherever_they_are():
    clean = noisy(mosaic_of(grey(np.full((41, 53), 0.3))), *NOISE).astype(np.float32)
    hot, dead = ([0, 1, 40, 20, 39, 11], [0, 20, 52, 1, 30, 11]), ([30, 10], [41, 40])
    mosaic = clean.copy()
    mosaic[hot], mosaic[dead] = 0.9, 0
    assert repair_defects(mosaic, NOISE) == 8
    assert np.abs(mosaic - clean).max() < 0.06


def test_noise_is_left_alone():
    mosaic = noisy(np.tile(np.linspace(0, 0.9, 700), (400, 1)), *NOISE).astype(np.float32)
    assert repair_defects(mosaic, NOISE) == 0


@pytest.mark.parametrize("shape", ["2x2", "2x1", "blur 2", "blur 1.5"])
def test_stars_stay(shape):
    rng, sky = np.random.default_rng(1), np.full((200, 200), 0.01)
    y, x = np.mgrid[:200, :200]
    for row in range(10, 200, 20):
        for column in range(10, 200, 20):
            top, left = np.array([row, column]) + rng.uniform(0, 2, 2)
            if shape.startswith("blur"):  # Its full width at half maximum.
                star = 0.5 ** (4 * ((y - top) ** 2 + (x - left) ** 2) / float(shape[5:]) ** 2)
            else:
                star = (y >= top) & (y < top + int(shape[2])) & (x >= left) & (x < left + 2)
            sky += rng.uniform(0.08, 0.9) * star
    assert repair_defects(noisy(mosaic_of(grey(sky)), *NOISE).astype(np.float32), NOISE) == 0
