import json

import dngpy
import numpy as np
import pytest
from PIL import Image
from skimage import data

from rawlift import develop


def test_a_simulated_file_has_its_noise_and_develops_to_the_photo(run, tmp_path):
    photo = data.coffee()[:255, :301]
    Image.fromarray(photo).save(tmp_path / "a.png")
    assert run("simulate", "a.png", "--noise", "0.004,0.00002").status == 0
    assert run("simulate", "a.png", "--noise", "0.004,0.00002", "-o", "b.dng").status == 0
    assert (tmp_path / "a-simulated.dng").read_bytes() == (tmp_path / "b.dng").read_bytes()
    assert np.size(dngpy.Dng(str(tmp_path / "b.dng")).raw_pixels) == 254 * 300
    facts = json.loads(run("info", "b.dng", "--json").out)
    assert facts["sigma_at_median"] == pytest.approx(np.sqrt(0.004 * facts["median"] + 2e-5), rel=0.1)
    assert np.abs(develop(tmp_path / "b.dng").srgb() - photo[:254, :300].astype(float)).mean() < 15
    assert run("simulate", "a.png", "-o", "b.dng").status == 1
    assert run("simulate", "a.png", "--noise", "loud").status == 2
