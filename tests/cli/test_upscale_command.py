"""Files. The network is an untrained one, which enlarges bicubically, unless a test is about the choice of weights."""

import imagecodecs
import numpy as np
import pytest
import tifffile
from networks import SMALL_CFAT
from PIL import ExifTags, Image, ImageCms, ImageOps
from skimage import data

import rawlift
from rawlift.files.pictures import read_picture
from rawlift.models.cfat import CFAT
from rawlift.models.store import save_model

PHOTO = data.coffee()[100:137, 200:250]
ALPHA = np.tile(np.linspace(20, 255, 50).astype(np.uint8), (37, 1))
PROFILE = (
    ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB"))
    .tobytes()
    .replace(b"\0s\0R\0G\0B", "P3  ".encode("utf-16-be"))
)


@pytest.fixture
def upscale(run, tmp_path):
    save_model(CFAT(SMALL_CFAT), tmp_path / ".net", {})
    return lambda *arguments: run("upscale", *arguments, "--model", ".net")


def assert_enlarged(path, pixels, within=0.5):
    found, expected = read_picture(path).pixels, rawlift.upscale(np.atleast_3d(pixels), model=".net")
    assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
    assert abs(found.astype(int) - expected).mean() < within


@pytest.mark.parametrize("extension", ["png", "tiff"])
@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
@pytest.mark.parametrize("channels", [[1], [1, 3], [0, 1, 2], [0, 1, 2, 3]])
def test_depth_and_channels_are_kept(upscale, tmp_path, extension, dtype, channels):
    pixels = np.dstack([PHOTO, ALPHA])[..., channels].astype(dtype).squeeze().copy()  # At 16 bits, a very dark picture.
    (tmp_path / "a.png").write_bytes(imagecodecs.png_encode(pixels))
    extra = ["unassalpha"] * (1 - len(channels) % 2)
    tifffile.imwrite("a.tiff", pixels, photometric="rgb" if len(channels) > 2 else "minisblack", extrasamples=extra)
    assert upscale(f"a.{extension}").status == 0
    assert_enlarged(f"a-{extension}-rawlift-x2.{extension}", pixels)


@pytest.mark.parametrize(
    ("mode", "options", "meant"),
    [("P", {}, "RGB"), ("P", {"transparency": 0}, "RGBA"), ("1", {}, "L"), ("L", {"transparency": 90}, "LA")],
)
def test_palettes_and_colour_keys_are_expanded(upscale, mode, options, meant):
    Image.fromarray(PHOTO).convert(mode).save("a.png", **options)
    upscale("a.png", "-o", "b.png")
    assert_enlarged("b.png", np.asarray(Image.open("a.png").convert(meant)))


def test_cmyk_becomes_rgb(upscale):
    Image.fromarray(PHOTO).convert("CMYK").save("a.jpg", quality=100)
    upscale("a.jpg", "-o", "b.png")
    assert_enlarged("b.png", PHOTO, within=2)


@pytest.mark.parametrize("target", ["png", "jpg", "tiff", "webp"])
@pytest.mark.parametrize("source", ["png", "jpg", "tiff", "webp"])
def test_profile_exif_and_orientation_are_kept(upscale, source, target):
    exif = Image.Exif()
    exif[ExifTags.Base.Model], exif[ExifTags.Base.Orientation] = "Box", 6
    exif[ExifTags.IFD.Exif] = {ExifTags.Base.DateTimeOriginal: "2020:01:02 03:04:05"}
    Image.fromarray(PHOTO).save(f"a.{source}", exif=exif.tobytes(), icc_profile=PROFILE)
    assert upscale(f"a.{source}", "-o", f"b.{target}").status == 0
    result = Image.open(f"b.{target}")
    assert result.info["icc_profile"] == PROFILE
    assert result.getexif()[ExifTags.Base.Model] == "Box"
    assert result.getexif().get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal] == "2020:01:02 03:04:05"
    assert abs(np.asarray(ImageOps.exif_transpose(result).reduce(2), int) - np.rot90(PHOTO, -1)).mean() < 5


def test_a_batch_goes_on_past_bad_files_and_skips_its_own_outputs(upscale, tmp_path):
    for name in ("a.png", "a.JPG", "写真.webp", ".hidden.png"):
        Image.fromarray(PHOTO).save(name)
    (tmp_path / "cut.png").write_bytes((tmp_path / "a.png").read_bytes()[:900])
    (tmp_path / "empty.jpg").touch()
    first, second = upscale("."), upscale(".")
    assert first.status == 1
    assert [line.split(": ")[1] for line in first.lines[:2]] == ["cut.png", "empty.jpg"]
    assert first.lines[2].startswith("3 enlarged, 0 already there, 2 failed")
    assert second.lines[2].startswith("0 enlarged, 3 already there, 2 failed")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("a.png -o b.jpg", "cannot hold transparency"),
        ("a.png -o a.png --overwrite", "never written to"),
        ("a.png -o b.dng", "must end in"),
        ("a.png --scale 3", "for scale 2, not 3"),
        ("film.webp", "2 frames"),
        ("wide.png -o b.webp", "too large for a WebP"),
    ],
)
def test_what_would_lose_something_is_refused(upscale, tmp_path, arguments, cause):
    Image.fromarray(np.dstack([PHOTO, ALPHA])).save("a.png")
    Image.fromarray(PHOTO).save("film.webp", append_images=[Image.fromarray(~PHOTO)], save_all=True)
    Image.new("L", (9000, 1)).save("wide.png")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    result = upscale(*arguments.split())
    assert result.status != 0
    assert len(result.lines) == 1
    assert cause in result.lines[0]
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


@pytest.mark.parametrize(
    ("name", "options", "family"),
    [
        ("a.png", {}, ""),
        ("a.png", {"format": "JPEG"}, "-jpeg"),
        ("a.webp", {}, "-jpeg"),
        ("a.webp", {"lossless": True}, ""),
    ],
)
def test_a_lossy_file_gets_the_weights_for_jpegs(run, name, options, family):
    Image.fromarray(PHOTO).save(name, **options)
    assert run("upscale", name, "-o", "b.png", "--scale", 3).status == 0
    assert np.array_equal(Image.open("b.png"), rawlift.upscale(Image.open(name), 3, f"cfat-tiny{family}"))


@pytest.mark.parametrize("extension", ["png", "jpg", "tiff", "webp"])
def test_a_damaged_picture_gets_a_result_or_one_line(upscale, tmp_path, extension):
    exif, random = Image.Exif(), np.random.default_rng(0)
    exif[ExifTags.Base.Model], exif[ExifTags.IFD.GPSInfo] = "Box", {1: "N"}
    Image.fromarray(PHOTO[:9, :11]).save(f"a.{extension}", exif=exif.tobytes(), xmp=b"<x:Orientation/>")
    sound, statuses = np.fromfile(f"a.{extension}", np.uint8), set()
    for _ in range(60):
        spoilt = sound.copy()
        spoilt[random.integers(len(sound), size=2)] = random.integers(256, size=2)
        spoilt[: len(sound) - random.choice([0, 0, 0, 40])].tofile(f"a.{extension}")
        result = upscale(f"a.{extension}", "-o", f"b.{extension}", "--overwrite")
        assert len(result.lines) == 1
        statuses.add(result.status)
    assert statuses - {0} == {1}
