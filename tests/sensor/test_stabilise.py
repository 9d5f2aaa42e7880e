import pytest
import torch

from rawlift.sensor.degradation import add_noise
from rawlift.sensor.noise import CAMERA_NOISE
from rawlift.sensor.stabilise import Stabiliser


@pytest.mark.parametrize("noise", [*CAMERA_NOISE.values(), (0.0, 1e-3)])
def test_noise_gets_one_deviation_and_keeps_its_mean(noise):
    stabiliser, clean = Stabiliser.for_noise(*torch.tensor(noise)), torch.tensor([0, 1e-3, 0.01, 0.1, 1])[:, None]
    noisy = stabiliser.apply_to_noisy(add_noise(clean.expand(5, 200000), *noise, torch.Generator().manual_seed(0)))
    error = (noisy - stabiliser.apply(clean)) / stabiliser.sigma
    assert error.mean(1).abs().max() < 0.03
    assert (error.std(1) - 1).abs().max() < 0.2
    torch.testing.assert_close(stabiliser.invert(stabiliser.apply(clean - 0.005)), clean - 0.005)
