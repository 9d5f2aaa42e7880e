import pytest
import torch

from rawlift.sensor.degradation import mosaic
from rawlift.training.augment import augmented
from rawlift.training.optimiser import orthogonalise
from rawlift.training.recipe import Data, Degradation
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


def changed(crops, **shares):
    return augmented(crops.clone(), Data("photos", **shares), torch.Generator().manual_seed(0))


@pytest.mark.parametrize("key", ["warp", "recolour"])
def test_the_given_share_of_samples_is_augmented(key):
    crops = torch.rand(400, 3, 16, 16, generator=torch.Generator().manual_seed(0))
    result = changed(crops, **{key: 0.25})
    assert 80 < (result != crops).flatten(1).any(1).sum() < 120
    assert 0 <= result.min() <= result.max() <= 1
    assert torch.equal(changed(crops), crops)


def test_warping_keeps_colours_and_recolouring_keeps_grey():
    flat, grey = torch.tensor([0.2, 0.5, 0.7]).view(3, 1, 1).expand(8, 3, 16, 16), torch.rand(8, 1, 16, 16)
    assert torch.allclose(changed(flat, warp=1), flat, atol=1e-5)
    assert changed(grey.expand(8, 3, 16, 16), recolour=1).std(1).max() < 1e-5
