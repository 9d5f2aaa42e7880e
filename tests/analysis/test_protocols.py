import numpy as np
import pytest
import torch
from PIL import Image

import rawlift
from rawlift.analysis.protocols import Protocol, score
from rawlift.files.pictures import find_photos, read_photo
from rawlift.sensor.degradation import downscale


def test_psnr_of_a_known_error():
    grey = np.full((16, 16, 3), 100, np.uint8)
    found = score([grey], Protocol.named("sigma0"), lambda mosaic, _: mosaic[..., None].repeat(3, 2) + 5 / 255, 1)
    assert found == pytest.approx(20 * np.log10(255 / 5))


@pytest.mark.parametrize("scale", [2, 4])
def test_the_reduction_is_matlabs(shared, scale):
    photo = torch.from_numpy(read_photo(shared / "benchmarks/Set5/bird.png") / 255).permute(2, 0, 1)
    (matlab,) = (shared / "benchmarks/Set5_LR_bicubic").rglob(f"birdx{scale}.png")
    ours = downscale(photo[None], scale)[0].permute(1, 2, 0).numpy()
    assert abs(np.rint(255 * ours) - np.asarray(Image.open(matlab))).max() <= 1


def test_fast_x1_beats_demosaicnet_on_kodak(shared):
    photos = map(read_photo, find_photos(shared / "benchmarks/Kodak24"))
    assert (
        score(photos, Protocol.named("sigma10"), lambda mosaic, noise: rawlift.restore(mosaic, noise=noise), 1) > 33.29
    )
