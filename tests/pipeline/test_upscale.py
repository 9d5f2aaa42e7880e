"""Arrays, with the shipped weights."""

import numpy as np
import pytest
from skimage import data

import rawlift
from rawlift.analysis.evaluate import mean_psnr
from rawlift.analysis.methods import named
from rawlift.analysis.protocols import Protocol
from rawlift.files.datasets import Photo
from rawlift.pipeline import devices

SHIPPED = [f"cfat-tiny{kind}-x{scale}" for kind in ("", "-jpeg") for scale in (2, 3, 4)]


@pytest.mark.parametrize("shape", [(1, 1), (1, 1, 3), (2, 2, 1), (7, 501, 4), (33, 1, 2)])
@pytest.mark.parametrize(("dtype", "scale"), [(np.uint8, 2), (np.uint16, 3), (np.float64, 4)])
def test_any_size_comes_back_as_the_same_kind(shape, dtype, scale):
    white = 1 if dtype is np.float64 else np.iinfo(dtype).max
    result = rawlift.upscale(np.full(shape, 0.6 * white, dtype), scale)
    assert (result.shape, result.dtype) == ((shape[0] * scale, shape[1] * scale, *shape[2:]), dtype)
    assert abs(result / white - 0.6).max() < 0.01


@pytest.mark.parametrize("name", SHIPPED)
@pytest.mark.parametrize("colour", [(0, 0, 0), (255, 255, 255), (200, 30, 90)])
def test_flat_stays_flat(name, colour):
    assert (rawlift.upscale(np.full((40, 40, 3), colour, np.uint8), model=name) == colour).all()


@pytest.mark.parametrize("name", SHIPPED)
def test_the_weights_beat_lanczos(name):
    photos, protocol = [Photo("", data.astronaut()[:288, 96:384])], Protocol("jpeg75" if "jpeg" in name else "bicubic")
    ours = named(name, None)
    assert mean_psnr(photos, protocol, ours) > mean_psnr(photos, protocol, named("lanczos", ours.scale)) + 0.5


def test_tiles_leave_no_seam(monkeypatch):
    picture = data.coffee()[:257, :400] / np.float32(255)
    picture[:, :200] = np.linspace(0, 0.3, 200)[:, None]  # The halves would pool to different gates.
    whole = rawlift.upscale(picture)
    monkeypatch.setattr(devices, "_WHOLE_BYTES", 0)
    error = rawlift.upscale(picture) - whole
    assert -10 * np.log10(np.mean(error**2)) > 55
    assert abs(error[:, :380]).max() < 0.3 / 255


def test_a_white_disc_on_transparent_black_gets_no_dark_fringe():
    disc = np.hypot(*np.mgrid[-24:24, -24:24]) < 15
    result = rawlift.upscale(np.repeat(disc[..., None], 4, 2).astype(np.uint8) * 255, 4)
    assert result[result[..., 3] > 0, :3].min() >= 254
    assert (result[0, 0, 3], result[96, 96, 3]) == (0, 255)


@pytest.mark.parametrize(
    ("image", "options", "cause"),
    [
        (np.zeros((3, 8, 8), np.uint8), {}, "1 to 4 channels"),
        (np.zeros((0, 8), np.uint8), {}, "H x W"),
        (np.zeros((8, 8), np.int64), {}, "uint8, uint16 or float"),
        (np.full((8, 8), 255.0), {}, "from 0 to 1"),
        (np.full((8, 8), np.nan), {}, "NaN"),
        (np.zeros((8, 8)), {"scale": 5}, "2, 3 or 4"),
        (np.zeros((8, 8)), {"model": "fast-x2"}, "takes a mosaic"),
    ],
)
def test_a_wrong_argument_is_named(image, options, cause):
    with pytest.raises(rawlift.UsageError, match=cause):
        rawlift.upscale(image, **options)


def test_a_model_that_gives_nan_is_an_error():
    model = rawlift.load_model("cfat-tiny-x2")
    model.head.bias.data[0] = np.nan
    with pytest.raises(rawlift.ModelError, match="not finite"):
        rawlift.upscale(np.zeros((8, 8), np.uint8), model=model)
