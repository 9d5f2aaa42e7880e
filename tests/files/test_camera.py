import io
import struct

import numpy as np
import pytest
import tifffile
from PIL import Image
from rawfiles import BLACK, GAINS, WHITE, XYZ_TO_CAMERA, retag, write_dng, write_scene

from rawlift import InputError
from rawlift.files.metadata import cr3_metadata, jpeg_metadata
from rawlift.files.sources import read_frame
from rawlift.files.tiff import Code
from rawlift.sensor.levels import normalise

COUNTS = np.random.default_rng(0).integers(BLACK, WHITE, (48, 60), dtype=np.uint16)


def levels(path):
    frame = read_frame(path)
    return normalise(frame.counts, frame.black, frame.white)


@pytest.mark.parametrize("options", [{}, {"byteorder": ">"}, {"tile": (32, 32)}, {"rowsperstrip": 16}])
def test_a_dng_is_read_exactly(tmp_path, options):
    frame = read_frame(write_dng(tmp_path / "a.dng", COUNTS, "GBRG", options=options, NoiseProfile=[1e-3, 1e-6] * 3))
    assert np.array_equal(frame.counts, COUNTS)
    assert (frame.pattern, frame.black, frame.white) == ("GBRG", (BLACK,) * 4, WHITE)
    assert frame.gains == pytest.approx(GAINS)
    assert frame.matrix.ravel() == pytest.approx(XYZ_TO_CAMERA)
    assert frame.noise_hint == pytest.approx((1e-3, 1e-6))


def test_linearization_black_deltas_and_floats(tmp_path):
    plain = levels(write_dng(tmp_path / "plain.dng", COUNTS))
    table = write_dng(tmp_path / "table.dng", WHITE - COUNTS, LinearizationTable=np.arange(WHITE, -1, -1))
    deltas = np.tile([7, -3, -4], 16)
    rows = write_dng(tmp_path / "rows.dng", (COUNTS + deltas[:, None]).astype(np.uint16), BlackLevelDeltaV=deltas)
    floats = write_dng(tmp_path / "floats.dng", plain, BlackLevel=None, WhiteLevel=None)
    for path in (table, rows, floats):
        assert np.allclose(levels(path), plain, atol=1e-6)


def test_the_daylight_matrix_is_the_one_rendered(tmp_path):
    tags = {"ColorMatrix1": np.eye(3), "CalibrationIlluminant1": 17, "CalibrationIlluminant2": 21}
    frame = read_frame(write_dng(tmp_path / "a.dng", COUNTS, ColorMatrix2=XYZ_TO_CAMERA, **tags))
    assert frame.matrix.ravel() == pytest.approx(XYZ_TO_CAMERA)


X_TRANS = "GGRGGBGGBGGRBRGRBGGGBGGRGGRGGBRBGBRG"
NO_CFA = {"photometric": 34892, "CFAPattern": None, "CFARepeatPatternDim": None}


@pytest.mark.parametrize(
    ("counts", "tags", "message"),
    [
        (COUNTS, {"pattern": X_TRANS, "CFARepeatPatternDim": [6, 6]}, "X-Trans"),
        (COUNTS, {"pattern": "RRGGRRGGGGBBGGBB", "CFARepeatPatternDim": [4, 4]}, "quad-Bayer"),
        (COUNTS, {"CFAPattern": [0, 1, 6, 2]}, "unusual colour filter"),
        (COUNTS, NO_CFA, "monochrome"),
        (np.dstack([COUNTS] * 3), NO_CFA | {"options": {"planarconfig": "contig"}}, "already demosaiced"),
        (COUNTS, {"options": {"compression": "zlib"}}, "deflate"),
        (COUNTS, {"WhiteLevel": BLACK}, "white level"),
        (COUNTS, {"ColorMatrix1": [0] * 9}, "ColorMatrix"),
    ],
)
def test_what_cannot_be_developed_is_named(tmp_path, counts, tags, message):
    photometric = tags.get("photometric")
    path = write_dng(tmp_path / "a.dng", counts, **tags | ({"photometric": 1} if photometric else {}))
    if photometric:
        retag(path, PhotometricInterpretation=photometric)
    with pytest.raises(InputError, match=rf"a\.dng: .*{message}"):
        read_frame(path)


@pytest.mark.parametrize(("code", "name"), [(52546, "JPEG XL"), (9, "VC-5")])
def test_a_compression_that_libraw_lacks_is_named(tmp_path, code, name):
    with pytest.raises(InputError, match=name):
        read_frame(retag(write_scene(tmp_path / "a.dng"), Compression=code))


def test_nikons_high_efficiency_is_named(tmp_path):
    tifffile.imwrite(tmp_path / "a.NEF", np.frombuffer(b"\xff\x10\xff\x50" * 16, np.uint8).reshape(8, 8))
    with pytest.raises(InputError, match="High Efficiency"):
        read_frame(tmp_path / "a.NEF")


@pytest.mark.parametrize("name", ["canon_IMG_5952.CR2", "tinydng_colorchart.dng", "pi_imx296_darkframe.dng"])
@pytest.mark.parametrize("kept", [100, 5000, 1_000_000, -1])
def test_a_file_cut_short_is_an_error(tmp_path, shared, name, kept):
    (tmp_path / name).write_bytes((shared / "raw" / name).read_bytes()[:kept])
    with pytest.raises(InputError, match="cut short"):
        read_frame(tmp_path / name)


def test_size_and_black_follow_the_metadata(shared):
    chart, canon = (read_frame(shared / "raw" / name) for name in ("tinydng_colorchart.dng", "canon_IMG_5952.CR2"))
    assert chart.counts.shape == (1156, 1734)
    assert (canon.counts.shape, canon.picture[2:], canon.black) == ((2348, 3522), (3504, 2336), (128, 128, 127, 128))
    with pytest.raises(InputError, match="already demosaiced"):
        read_frame(shared / "raw" / "skia_sample_1mp.dng")


def exif_block(tags):
    exif = Image.Exif()
    exif.update(tags)
    return exif.tobytes()


def test_metadata_in_cr3_boxes():
    def box(name, *contents):
        return struct.pack(">I4s", 8 + sum(map(len, contents)), name) + b"".join(contents)

    parts = {b"CMT1": {272: "Canon EOS R6"}, b"CMT2": {34855: 800}, b"CMT4": {1: "N"}}
    canon = [box(name, exif_block(tags)[6:]) for name, tags in parts.items()]
    moov = box(b"moov", box(b"uuid", bytes.fromhex("85c0b687820f11e08111f4ce462b6a48"), *canon))
    xmp = box(b"uuid", bytes.fromhex("be7acfcb97a942e89c71999491e3afac"), b"<x/>")
    found = cr3_metadata(box(b"ftyp", b"crx \0\0\0\1") + moov + xmp)
    assert (found.camera, found.exif.integer(Code.ISO), found.gps.text(1)) == ("Canon EOS R6", 800, "N")
    assert found.xmp == b"<x/>"


def test_metadata_in_a_preview():
    Image.new("RGB", (8, 8)).save(jpeg := io.BytesIO(), "JPEG", exif=exif_block({271: "FUJI", 34665: {34855: 400}}))
    found = jpeg_metadata(jpeg.getvalue())
    assert (found.camera, found.exif.integer(Code.ISO)) == ("FUJI", 400)
