"""The faults that RAW converters are known for, each with an input that shows it."""

import io
from dataclasses import replace

import dngpy
import numpy as np
import pytest
import rawpy
import tifffile
import torch
from PIL import Image, ImageCms, ImageOps
from rawfiles import (
    BLACK,
    GAINS,
    WHITE,
    block_means,
    counts_of,
    dng_tags,
    gain_map,
    grey,
    mosaic_of,
    noisy,
    opcode_list,
    patches,
    stored,
    warp,
    write_dng,
    write_scene,
)

import rawlift
from rawlift import InputError, ModelError, OutputError, UsageError, develop
from rawlift.files.dng import write_mosaic_dng
from rawlift.files.pictures import read_photo
from rawlift.files.sources import read_frame
from rawlift.files.tiff import ASCII, RATIONAL, SHORT, Tag

FORMATS = ["dng", "tiff", "png", "jpg"]
NIKON = {"size": "768x512", "pixel_format": "SRGGB14", "black": 600, "white": 15520, "wb": "1.949,1,1.344"}


def saved(developed, path, **options):
    developed.save(path, **options)
    return path


def patch_colours(pixels):
    return block_means(pixels, 6, 9)[1::3, 1::3]


def libraw_render(path):
    with rawpy.imread(str(path)) as raw:
        options = {"use_camera_wb": True, "no_auto_bright": True, "adjust_maximum_thr": 0, "gamma": (1, 1)}
        return raw.postprocess(output_bps=16, **options) / 65535


@pytest.mark.parametrize("pattern", ["RGGB", "BGGR", "GRBG", "GBRG"])
@pytest.mark.parametrize(("top", "left"), [(0, 0), (0, 1), (1, 0), (1, 1)])
def test_phase_and_black_start_at_the_active_area(tmp_path, pattern, top, left):
    scene, black = patches(36), np.array([[400, 500], [600, 700]])
    counts = counts_of(noisy(mosaic_of(scene, pattern)), np.tile(black, (36, 54)))
    counts = np.pad(counts, [(top, 3), (left, 2)], constant_values=WHITE)
    area = [top, left, top + 72, left + 108]
    path = write_dng(tmp_path / "a.dng", counts, pattern, ActiveArea=area, BlackLevelRepeatDim=[2, 2], BlackLevel=black)
    pixels = develop(path).linear()
    assert pixels.shape == scene.shape
    assert patch_colours(pixels) == pytest.approx(patch_colours(scene), abs=0.002)


@pytest.mark.parametrize("clip", [13500, WHITE, 17000], ids=["below the tag", "at it", "above it"])
@pytest.mark.parametrize("scale", [1, 2])
def test_blown_highlights_are_white(tmp_path, clip, scale):
    scene = np.tile(np.geomspace(0.05, 4, 192), (96, 1))
    counts = np.minimum(BLACK + noisy(mosaic_of(grey(scene))) * (WHITE - BLACK), clip).astype(np.uint16)
    developed = develop(write_dng(tmp_path / "a.dng", counts), scale)
    picture, scene = developed.srgb().astype(int), scene.repeat(scale, 0).repeat(scale, 1)
    assert np.ptp(picture[scene > 0.6], axis=-1).max() <= 3
    assert (picture[scene > 1.2] == 255).all()

    pixels = stored(saved(developed, tmp_path / "out.dng"))
    assert (pixels[grey(scene) > 1.2] == 1).all()
    numerator, denominator = dng_tags(tmp_path / "out.dng")["BaselineExposure"]
    sound = grey(scene) < 0.75
    assert (pixels * 2 ** (numerator / denominator))[sound].mean() == pytest.approx(grey(scene)[sound].mean(), rel=0.01)


def test_a_real_clipped_spot_is_white(tmp_path, shared):
    path = shared / "raw/pi_imx296_clipped_spot.dng"
    y, x = np.median(np.argwhere(read_frame(path).counts == 1023), axis=0).astype(int).tolist()
    developed = develop(path, crop=(x - 64, y - 64, 128, 128))
    centre = developed.srgb()[60:68, 60:68]  # The lamp is bluish, and its red is not clipped.
    assert (centre[..., 1:] == 255).all() and centre.min() > 230
    clipped = read_frame(path).counts[y - 64 : y + 64, x - 64 : x + 64] == 1023
    assert (stored(saved(developed, tmp_path / "a.dng"))[clipped].max(-1) == 1).mean() > 0.99


def test_shadows_keep_their_level(tmp_path):
    count = 1 / (WHITE - BLACK)
    scene = np.broadcast_to(np.array([3, 5, 4]) * count, (192, 192, 3))
    developed = develop(write_dng(tmp_path / "a.dng", counts_of(noisy(mosaic_of(scene), 0, (8 * count) ** 2))))
    for pixels in developed.linear(), stored(saved(developed, tmp_path / "out.dng")):
        assert block_means(pixels, 2, 2) / count == pytest.approx(block_means(scene, 2, 2) / count, abs=0.6)


def test_a_real_dark_frame_keeps_its_level(shared):
    path = shared / "raw/pi_imx296_darkframe.dng"
    counts = read_frame(path).counts[:256, :256] - 60.0
    source = np.dstack([counts[1::2, 1::2], (counts[::2, 1::2] + counts[1::2, ::2]) / 2, counts[::2, ::2]])
    ours = develop(path, crop=(0, 0, 256, 256)).linear() * (1023 - 60)
    assert block_means(ours, 4, 4) == pytest.approx(block_means(source, 4, 4), abs=0.1)


def test_real_defects_go(shared):
    twin = develop(shared / "raw/nikon_crop_768x512_rggb.raw", **NIKON).linear()
    path = shared / "raw/nikon_crop_768x512_rggb_badpixels.raw"
    assert (np.abs(develop(path, **NIKON).linear() - twin).max(-1) > 0.1).sum() < 20
    assert (np.abs(develop(path, keep_hot_pixels=True, **NIKON).linear() - twin).max(-1) > 0.1).sum() > 200


def test_stars_stay_and_hot_pixels_go(tmp_path):
    sky = np.full((96, 96), 0.01)
    for y, x in (20, 20), (21, 50), (50, 21), (51, 51):
        sky[y : y + 2, x : x + 2] = 0.4
    mosaic = noisy(mosaic_of(grey(sky)), 1e-3, 4e-6)
    mosaic[80, 20] = mosaic[80, 51] = mosaic[81, 81] = 0.4
    green = develop(write_dng(tmp_path / "a.dng", counts_of(mosaic))).linear()[..., 1]
    assert green[sky > 0.1].reshape(-1).mean() > 0.25
    assert green[72:].max() < 0.02


def test_a_dark_frame_is_subtracted(tmp_path):
    glow = np.tile(np.linspace(0, 0.05, 96), (64, 1))
    glow[10:12, 10:13] = 0.3
    dark = write_dng(tmp_path / "dark.dng", counts_of(noisy(glow, seed=1)))
    light = write_dng(tmp_path / "light.dng", counts_of(noisy(glow + 0.1)))
    assert develop(light, dark_frame=dark).linear() == pytest.approx(0.1, abs=0.015)
    with pytest.raises(InputError, match="dark frame"):
        develop(light, dark_frame=write_scene(tmp_path / "other.dng", patches(16)))


@pytest.mark.parametrize("stage", [2, 3])
@pytest.mark.parametrize(("scale", "orientation"), [(1, 1), (2, 1), (1, 6)])
def test_gain_maps_give_a_flat_field(tmp_path, stage, scale, orientation):
    def gains(y, x):
        return 1 + ((y - 0.4) ** 2 + (x - 0.55) ** 2)[..., None] * np.array([3.0, 2.0, 1.0])

    height, width = 200, 300
    scene = 0.2 / gains(*(np.mgrid[:height, :width] + 0.5) / np.array([height, width])[:, None, None])
    grid = gains(*np.meshgrid(np.linspace(0, 1, 13), np.linspace(0, 1, 17), indexing="ij"))
    maps = [gain_map(grid[..., "RGB".index(c)], (i // 2, i % 2, height, width), 2) for i, c in enumerate("GBRG")]
    opcodes = opcode_list(*maps) if stage == 2 else opcode_list(gain_map(grid, (0, 0, height, width), 1))
    path = write_scene(tmp_path / "a.dng", scene, "GBRG", Orientation=orientation, **{f"OpcodeList{stage}": opcodes})
    developed = develop(path, scale)
    for pixels in developed.linear(), stored(saved(developed, tmp_path / "out.dng")):
        assert block_means(pixels, 10, 10) == pytest.approx(0.2, rel=0.015)
        assert pixels == pytest.approx(0.2, rel=0.15)
    assert not {"OpcodeList2", "OpcodeList3"} & dng_tags(tmp_path / "out.dng").keys()


@pytest.mark.parametrize("scale", [1, 2])
def test_a_dng_keeps_its_sources_tags(tmp_path, scale):
    kept = {"ColorMatrix2": np.eye(3), "CalibrationIlluminant2": 17, "ProfileName": "Mine", "Orientation": 8}
    kept |= {"OpcodeList3": opcode_list(warp()), "BaselineExposure": 0.5}
    crop = {"DefaultCropOrigin": [4, 2], "DefaultCropSize": [88, 60]}
    source = write_scene(tmp_path / "a.dng", NoiseProfile=[1e-4, 1e-7], **kept, **crop)
    path = saved(develop(source, scale), tmp_path / "out.dng")
    tags = dng_tags(path)
    with tifffile.TiffFile(source) as tiff:
        for name in {*kept, "Make", "Model", "UniqueCameraModel", "ColorMatrix1"} - {"BaselineExposure"}:
            assert tags[name] == tiff.pages.first.tags[name].value
    assert (tags["DefaultCropOrigin"], tags["DefaultCropSize"]) == ((4 * scale, 2 * scale), (88 * scale, 60 * scale))
    assert (tags["BaselineExposure"], tags["AsShotNeutral"]) == ((1, 2), (1, 2, 1, 1, 5, 8))
    assert (tags["DNGBackwardVersion"], tags["NoiseReductionApplied"]) == (b"\1\3\0\0", (1, 1))
    assert not {"CFAPattern", "NoiseProfile", "ActiveArea"} & tags.keys()
    assert np.array_equal(
        np.reshape(dngpy.Dng(str(path)).raw_pixels, (64 * scale, 96 * scale, 3)) / 65535, stored(path)
    )
    with rawpy.imread(str(path)) as raw:
        assert Image.open(io.BytesIO(raw.extract_thumb().data)).size == (88 * scale, 60 * scale)


@pytest.mark.parametrize("name", ["canon_IMG_5952.CR2", "tinydng_colorchart.dng"])
def test_libraw_and_adobe_read_a_real_photo_back(tmp_path, shared, name):
    path = saved(develop(shared / "raw" / name), tmp_path / "out.dng")
    source, ours = (block_means(libraw_render(file), 12, 12) for file in (shared / "raw" / name, path))
    assert ours == pytest.approx(source, rel=0.02, abs=1e-3)  # Near black, LibRaw's clipping lifts a noisy mean.
    assert np.array_equal(np.ravel(dngpy.Dng(str(path)).raw_pixels) / 65535, stored(path).ravel())


def read_exif(path):
    """The first directory, EXIF, GPS and XMP, as Pillow reads them."""
    with Image.open(path) as image:
        exif = image.getexif()
        return dict(exif), exif.get_ifd(34665), exif.get_ifd(34853), image.info.get("xmp", b"")


@pytest.mark.parametrize("extension", FORMATS)
def test_a_cr2s_exif_reaches_every_format(tmp_path, shared, extension):
    developed = develop(shared / "raw/canon_IMG_5952.CR2", crop=(0, 0, 64, 64))
    main, exif, _, _ = read_exif(saved(developed, tmp_path / f"a.{extension}"))
    assert (main[272], exif[36867], exif[42036]) == ("Canon EOS 30D", "2009:07:21 13:03:20", "EF-S18-55mm f/3.5-5.6")
    assert (exif[34855], float(exif[33434]), float(exif[33437])) == (640, 1 / 400, 22)


XMP = b"""<?xpacket begin="" id="W5M0MpCehiHzreSzNTczkc9d"?><x:xmpmeta xmlns:x="adobe:ns:meta/">
<rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">
<rdf:Description xmlns:xmp="http://ns.adobe.com/xap/1.0/" xmlns:exif="http://ns.adobe.com/exif/1.0/"
 xmlns:photoshop="http://ns.adobe.com/photoshop/1.0/" xmp:Rating="4" exif:GPSLatitude="59,54.8N">
<photoshop:City>Oslo</photoshop:City></rdf:Description></rdf:RDF></x:xmpmeta><?xpacket end="w"?>"""


@pytest.mark.parametrize("extension", FORMATS)
def test_location_is_kept_or_stripped(tmp_path, extension):
    frame = read_frame(write_scene(tmp_path / "a.dng", XMP=XMP))
    frame.metadata.gps.update({1: Tag.of(ASCII, "N"), 2: Tag.of(RATIONAL, [59, 54, 48])})
    frame.metadata.exif[34855] = Tag.of(SHORT, 3200)
    with (tmp_path / "a.dng").open("wb") as file:
        write_mosaic_dng(file, frame)
    developed = develop(tmp_path / "a.dng")
    _, exif, gps, xmp = read_exif(saved(developed, tmp_path / f"kept.{extension}"))
    assert (exif[34855], gps, xmp) == (3200, {1: "N", 2: (59, 54, 48)}, XMP)
    _, exif, gps, xmp = read_exif(path := saved(developed, tmp_path / f"bare.{extension}", strip_location=True))
    assert (exif[34855], gps) == (3200, {}) and b'xmp:Rating="4"' in xmp
    assert b"Oslo" not in path.read_bytes() and b"59,54" not in path.read_bytes()


@pytest.mark.parametrize("orientation", range(1, 9))
def test_the_letter_f_is_upright(tmp_path, orientation):
    letter = np.array([[0, 0, 0, 0], [0, 1, 1, 1], [0, 1, 0, 0], [0, 1, 1, 0], [0, 1, 0, 0], [0, 1, 0, 0]], np.uint8)
    lying = Image.fromarray(letter)
    lying.getexif()[274] = {6: 8, 8: 6}.get(orientation, orientation)
    lying = np.asarray(ImageOps.exif_transpose(lying)).repeat(16, 0).repeat(16, 1)
    path = write_scene(tmp_path / "a.dng", (0.02 + 0.2 * lying)[..., None] * [1.0, 0.5, 0.2], Orientation=orientation)
    developed = develop(path)
    rendered = [read_photo(saved(developed, tmp_path / f"out.{extension}")) for extension in FORMATS[1:]]
    for picture in (*rendered, libraw_render(saved(developed, tmp_path / "out.dng"))):
        cells = block_means(picture, 6, 4)
        assert picture.shape == (96, 64, 3) and np.array_equal(cells[..., 0] > cells[..., 0].mean(), letter)
        assert (cells[..., 0] > cells[..., 2]).all()
    crop = develop(path, crop=(5, 11, 40, 30))
    assert crop.linear() == pytest.approx(developed.linear()[11:41, 5:45], abs=0.01)
    assert libraw_render(saved(crop, tmp_path / "crop.dng")).shape == (30, 40, 3)


def test_formats_agree_and_carry_srgb(tmp_path):
    developed = develop(write_scene(tmp_path / "a.dng", patches(150)))
    tiff, png, jpg = (saved(developed, tmp_path / f"a.{extension}") for extension in FORMATS[1:])
    assert read_photo(tiff).dtype == np.uint16 and np.array_equal(read_photo(tiff), read_photo(png))
    assert np.abs(read_photo(tiff) / 257 - developed.srgb()).max() <= 0.51
    assert np.abs(read_photo(tiff) / 257 - read_photo(jpg)).mean() < 1.5
    for path in (tiff, png, jpg):
        with Image.open(path) as image:
            assert "sRGB" in ImageCms.getProfileDescription(io.BytesIO(image.info["icc_profile"]))
    linear = read_photo(saved(developed, tmp_path / "linear.png", linear=True)) / 65535
    assert np.abs(linear - developed.linear().clip(0, 1)).max() < 1e-5


def test_colours_are_libraws(tmp_path):
    path = write_scene(tmp_path / "a.dng")
    developed = develop(path)
    theirs = rawlift.sensor.colour.tone_curve(patch_colours(libraw_render(saved(developed, tmp_path / "b.dng")))) * 255
    assert patch_colours(developed.srgb()) == pytest.approx(theirs, abs=3)


def test_a_grey_zone_plate_stays_grey(tmp_path):
    y, x = np.mgrid[-128:128, -128:128]
    plate = 0.25 + 0.2 * np.cos(np.pi * 0.3 * (x**2 + y**2) / 128)  # 0.3 cycles a pixel at the middle of each edge.
    balanced = develop(write_scene(tmp_path / "a.dng", grey(plate))).linear() * GAINS
    assert np.ptp(balanced, axis=-1)[np.hypot(x, y) < 120].mean() < 0.02


def test_strength_lowers_the_noise_and_keeps_the_mean(tmp_path):
    path = write_dng(tmp_path / "a.dng", counts_of(noisy(np.full((128, 128), 0.1), 3e-3, 1e-5)))
    results = [develop(path, strength=strength).linear() for strength in (0, 0.5, 1, 1.5)]
    noise = [result.std() for result in results]
    assert noise == sorted(noise, reverse=True) and noise[2] < noise[0] / 5
    assert [result.mean() for result in results] == pytest.approx([0.1] * 4, rel=0.01)


def test_blocks_leave_no_seam(tmp_path):
    ramp = np.add.outer(np.linspace(0.05, 0.3, 193), np.linspace(0, 0.3, 257))
    developed = develop(write_dng(tmp_path / "a.dng", counts_of(noisy(ramp, 1e-3))))
    whole = rawlift.restore(developed.capture.mosaic, "RGGB", developed.noise)
    assert np.abs(developed.linear() - whole).max() < 1e-3
    assert np.abs(stored(saved(developed, tmp_path / "out.dng")) - whole).max() < 1e-3


@pytest.mark.parametrize("extension", FORMATS)
def test_nan_is_an_error_and_no_file(tmp_path, extension):
    model = rawlift.load_model("fast-x1")
    with torch.no_grad():
        next(model.parameters()).fill_(torch.nan)
    with pytest.raises(ModelError, match=r"a\.dng"):
        develop(write_scene(tmp_path / "a.dng"), model=model).save(tmp_path / f"out.{extension}")
    assert [path.name for path in tmp_path.iterdir()] == ["a.dng"]


@pytest.mark.parametrize("shape", [(2, 2), (7, 501), (33, 17)])
@pytest.mark.parametrize("scale", [1, 2])
def test_tiny_and_odd_sizes(tmp_path, shape, scale):
    np.save(tmp_path / "a.npy", noisy(np.full(shape, 0.2)))
    developed = develop(tmp_path / "a.npy", scale, pattern="GRBG")
    height, width = shape[0] * scale, shape[1] * scale
    assert read_photo(saved(developed, tmp_path / "a.png")).shape == (height, width, 3)
    assert np.size(dngpy.Dng(str(saved(developed, tmp_path / "a.dng"))).raw_pixels) == height * width * 3


def test_a_dump_is_balanced_and_says_so(tmp_path, caplog):
    counts = counts_of(noisy(mosaic_of(grey(np.tile(np.linspace(0.05, 0.5, 96), (64, 1))), "BGGR")))
    counts.tofile(tmp_path / "a.raw")
    layout = {"size": (96, 64), "pixel_format": "SBGGR14", "black": BLACK}
    assert np.ptp(block_means(develop(tmp_path / "a.raw", **layout).srgb(), 2, 3), axis=-1).max() < 2
    assert "white balance estimated" in caplog.text
    swapped = develop(tmp_path / "a.raw", wb=(4, 1, 1.6), ccm=[[0, 0, 1], [0, 1, 0], [1, 0, 0]], **layout)
    red, green, blue = swapped.srgb().mean((0, 1))
    assert blue > green + 20 and red == pytest.approx(green, abs=2)


def test_saving_is_refused_before_the_work(tmp_path):
    developed = develop(source := write_scene(tmp_path / "a.dng"))
    before = source.read_bytes()
    with pytest.raises(UsageError, match="source"):
        developed.save(source, overwrite=True)
    with pytest.raises(OutputError, match="already exists"):
        developed.save(saved(developed, tmp_path / "a.png"))
    huge = replace(
        developed, capture=replace(developed.capture, picture=rawlift.sensor.geometry.Rect(0, 0, 40000, 20000))
    )
    with pytest.raises(OutputError, match="4 GB"):
        huge.save(tmp_path / "huge.dng")
    assert source.read_bytes() == before
