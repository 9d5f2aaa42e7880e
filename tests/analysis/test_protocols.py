import numpy as np
import pytest
import torch
from networks import stirred
from skimage import data
from skimage.metrics import structural_similarity

from rawlift.analysis import methods
from rawlift.analysis.evaluate import evaluate, mean_psnr, trials
from rawlift.analysis.insight import attribution, diffusion_index
from rawlift.analysis.metrics import ssim
from rawlift.analysis.protocols import Protocol, as_batch, as_bytes
from rawlift.files.datasets import Photo, find_set, read_entry
from rawlift.models.config import Config, Group
from rawlift.models.skip import bicubic
from rawlift.sensor.degradation import downscale, downscale_8_bit


def test_psnr_of_a_known_error():
    off = methods.Method("off", 1, lambda mosaic, *_: mosaic[..., None].repeat(3, 2) + 5 / 255)
    found = mean_psnr([Photo("grey", np.full((32, 32, 3), 100, np.uint8))], Protocol("sigma0"), off)
    assert found == pytest.approx(20 * np.log10(255 / 5))


def test_ssim_is_scikit_images():
    a = data.astronaut()[:150, :97].astype(np.float32)
    b = a + np.random.default_rng(0).normal(0, 12, a.shape).astype(np.float32)
    settings = {"gaussian_weights": True, "use_sample_covariance": False, "data_range": 255, "channel_axis": 2}
    expected = structural_similarity(a.astype(float), b.astype(float), **settings)
    assert ssim(as_batch(a), as_batch(b)) == pytest.approx(expected, abs=1e-9)


def test_gaussian_poisson_trials_are_scored_through_their_own_camera():
    photos, protocol = [Photo(str(i), data.astronaut()[:64, :64]) for i in range(200)], Protocol("gp")
    found = [trial for _, trial in trials(photos, protocol, 1)]
    shot, read = np.log([trial.noise for trial in found]).T
    assert np.log(1e-4) < shot.min() < shot.max() < np.log(0.012)
    assert (read - 2.18 * shot).mean() == pytest.approx(1.2, abs=0.06)
    assert (read - 2.18 * shot).std() == pytest.approx(0.26, abs=0.04)
    assert torch.equal(*protocol.compared(found[0].target[0].permute(1, 2, 0).numpy(), found[0], 1))


@pytest.mark.parametrize("name", ["malvar", "bilinear", "bicubic", "lanczos"])
def test_the_ensemble_of_a_symmetric_filter_is_that_filter(name):
    method = methods.named(name, 2)
    x = np.random.default_rng(0).random((12, 18, 3) if method.takes_rgb else (12, 18), np.float32)
    found, expected = (each.run(x, "RGGB", None)[10:-10, 10:-10] for each in (methods.ensemble(method), method))
    np.testing.assert_allclose(found, expected, atol=1e-5)


@pytest.mark.parametrize("factor", [1, 2])
def test_a_network_that_gives_a_mosaic_is_scored_on_it(factor):
    method = methods.of_network("raw", stirred(Config((Group("c", 8, factor, "raw"),))))
    assert method.run(np.zeros((10, 14), np.float32), "RGGB", (0, 0)).shape == (10 * factor, 14 * factor)
    assert 0 < mean_psnr([Photo("a", data.astronaut()[:64, :64])], Protocol("sigma10"), method) < 20


def test_attribution_finds_a_filters_support():
    x = torch.rand(1, 3, 48, 48, generator=torch.Generator().manual_seed(0))
    heat = attribution(lambda x: bicubic(x, 2), x, 40, 40)
    assert heat[..., 18:30, 18:30].sum() == pytest.approx(heat.sum())
    assert diffusion_index(heat) < 100 * 12**2 / 48**2
    assert diffusion_index(torch.ones(9)) == 100


@pytest.mark.parametrize("scale", [2, 3, 4])
def test_the_reduction_is_matlabs(shared, scale):
    for entry in find_set(shared / "benchmarks/Set5", scale):
        photo = read_entry(entry, scale)
        whole = photo.pixels[: len(photo.small) * scale, : photo.small.shape[1] * scale]
        assert abs(as_bytes(downscale_8_bit(as_batch(whole), scale)).astype(int) - photo.small).max() <= 1
        # Without the clipping between the passes, a few saturated pixels are further off.
        assert (abs(as_bytes(downscale(as_batch(whole), scale)).astype(int) - photo.small) > 1).sum() <= 3


@pytest.mark.parametrize(("scale", "expected"), [(2, [33.68, 30.33]), (3, [30.40]), (4, [28.43, 26.09])])
def test_bicubic_scores_as_published(shared, scale, expected):
    folders = [shared / "benchmarks" / name for name in ("Set5", "Set14")[: len(expected)]]
    results = evaluate([methods.named("bicubic", scale)], folders, [Protocol("bicubic")])
    assert [result.mean.psnr for result in results] == pytest.approx(expected, abs=0.02)


def test_fast_x1_beats_demosaicnet_on_kodak(shared):
    photos = (read_entry(entry, 1) for entry in find_set(shared / "benchmarks/Kodak24", 1))
    assert mean_psnr(photos, Protocol("sigma10"), methods.named("fast", 1)) > 33.29
