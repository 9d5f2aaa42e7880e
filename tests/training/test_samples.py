import pytest
import torch

from rawlift.sensor.degradation import mosaic
from rawlift.training.optimiser import orthogonalise
from rawlift.training.recipe import Degradation
from rawlift.training.samples import Dice, camera_pairs, gaussian_pairs


def noise_over_told(degrade, **settings):
    dice = Dice(64, torch.Generator().manual_seed(0))
    pairs = degrade(torch.full((64, 3, 128, 128), 0.4), 1, Degradation(**settings), dice)
    clean = mosaic(pairs.clean)
    return (pairs.noisy - clean) / (pairs.shot * clean + pairs.read).sqrt()


@pytest.mark.parametrize("degrade", [gaussian_pairs, camera_pairs])
def test_noise_is_what_the_network_is_told(degrade):
    noise = noise_over_told(degrade, noiseless=0, flaws=0)
    assert (noise.std((1, 2, 3)) - 1).abs().max() < 0.03
    assert noise.mean((1, 2, 3)).abs().max() < 0.04


def test_a_misjudged_level_is_off_by_up_to_a_fifth():
    ratios = noise_over_told(camera_pairs, flaws=1, shot=(1e-4, 2e-4)).std((1, 2, 3))
    assert 0.8 < ratios.min() < 0.9
    assert 1.1 < ratios.max() < 1.25


@pytest.mark.parametrize("shape", [(3, 16, 144), (2, 64, 16)])
def test_muon_evens_out_the_singular_values(shape):
    values = torch.linalg.svdvals(orthogonalise(torch.randn(shape, generator=torch.Generator().manual_seed(0))))
    assert 0.6 < values.min() <= values.max() < 1.25
