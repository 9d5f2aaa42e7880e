import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps

from rawlift import InputError
from rawlift.files.datasets import find_photos
from rawlift.files.pictures import read_photo

PIXELS = np.random.default_rng(0).integers(0, 65536, (6, 9, 3), dtype=np.uint16)


def test_sixteen_bits_are_kept(tmp_path):
    (tmp_path / "a.png").write_bytes(imagecodecs.png_encode(PIXELS))
    tifffile.imwrite(tmp_path / "a.tif", PIXELS)
    tifffile.imwrite(tmp_path / "grey.tif", PIXELS[..., 0])
    assert np.array_equal(read_photo(tmp_path / "a.png"), PIXELS)
    assert np.array_equal(read_photo(tmp_path / "a.tif"), PIXELS)
    assert np.array_equal(read_photo(tmp_path / "grey.tif"), PIXELS[..., [0, 0, 0]])


@pytest.mark.parametrize("suffix", ["png", "jpg", "tif"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_upright(tmp_path, orientation, suffix):
    exif = Image.Exif()
    exif[274] = orientation
    Image.fromarray(PIXELS.astype(np.uint8)).save(path := tmp_path / f"a.{suffix}", exif=exif)
    with Image.open(path) as image:
        assert np.array_equal(read_photo(path), ImageOps.exif_transpose(image))


def test_cut_short(tmp_path):
    (tmp_path / "a.png").write_bytes(imagecodecs.png_encode(PIXELS)[:200])
    with pytest.raises(InputError, match=r"a\.png"):
        read_photo(tmp_path / "a.png")


def test_find_photos(tmp_path):
    for name in ["b.PNG", "sub/a.jpg", ".hidden.png", ".cache/c.png", "notes.txt"]:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    assert find_photos(tmp_path) == [tmp_path / "b.PNG", tmp_path / "sub/a.jpg"]
