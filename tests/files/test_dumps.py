import imagecodecs
import numpy as np
import pytest
import tifffile

from rawlift import InputError, UsageError
from rawlift.files.layouts import Layout, fitting_layouts
from rawlift.files.pixel_formats import PixelFormat
from rawlift.files.sensors import Sensor
from rawlift.files.sources import frame_indices, read_frame

COUNTS = np.random.default_rng(0).integers(0, 1024, (20, 24), dtype=np.uint16)


@pytest.fixture
def read(tmp_path):
    def read(data, **keys):
        (tmp_path / "a.raw").write_bytes(data)
        return read_frame(tmp_path / "a.raw", Sensor.load(**{"size": "24x20", "pixel_format": "SRGGB10"} | keys))

    return read


@pytest.mark.parametrize(
    ("name", "row", "values"),
    [
        ("SRGGB8", "00 7f 80 ff", [0, 127, 128, 255]),
        ("SRGGB10_CSI2P", "00 00 00 00 e4", [0, 1, 2, 3]),
        ("SRGGB10_CSI2P", "ff 80 01 00 1b", [1023, 514, 5, 0]),
        ("SRGGB12_CSI2P", "ab 12 3c ff 00 0f", [0xABC, 0x123, 0xFFF, 0]),
        ("SRGGB14_CSI2P", "00 00 00 ff 81 30 10", [1, 2, 3, 0xFF * 64 + 4]),
        ("SRGGB14_CSI2P", "00 00 00 00 c0 0f fc", [0, 63, 0, 63]),
        ("SRGGB12", "01 00 00 01 ff 0f 00 00", [1, 256, 4095, 0]),
    ],
)
def test_known_bytes(read, name, row, values):
    assert read(bytes.fromhex(row) * 2, size="4x2", pixel_format=name).counts.tolist() == [values] * 2


@pytest.mark.parametrize("name", ["SGRBG10_CSI2P", "sgrbg10p", "V4L2_PIX_FMT_SGRBG10P", "pgAA"])
def test_names(name):
    assert PixelFormat.parse(name) == ("GRBG", 10, True)


@pytest.mark.parametrize("name", ["RGGB", "PGAA", "SRGGB8P", "YUYV", "BGGR_PISP_COMP1"])
def test_unclear_names_are_refused(name):
    with pytest.raises(UsageError, match=name):
        Sensor.load(pixel_format=name)


def test_stride(read):
    rows = np.random.default_rng(0).integers(0, 256, (972, 1620), dtype=np.uint8)
    keys = {"size": "1296x972", "pixel_format": "SBGGR10_CSI2P"}
    padded = np.pad(rows, [(0, 0), (0, 12)], constant_values=255).tobytes()
    assert np.array_equal(read(padded, stride=1632, **keys).counts, read(rows.tobytes(), **keys).counts)
    with pytest.raises(InputError, match=r"would fit: --size 1296x972 --pixel-format SRGGB10_CSI2P --stride 1632"):
        read(padded, **keys)


@pytest.mark.parametrize(
    ("data", "keys", "cure"),
    [
        ((COUNTS << 6).tobytes(), {"align": "high"}, "more than 10 bits hold.*--align high"),
        (COUNTS.astype(">u2").tobytes(), {"byte_order": "big"}, "more than 10 bits hold.*--byte-order big"),
        (bytes(7) + COUNTS.tobytes(), {"offset": 7}, "not whole frames"),
    ],
    ids=["align", "byte order", "offset"],
)
def test_words_need_the_right_option(read, data, keys, cure):
    assert np.array_equal(read(data, **keys).counts, COUNTS)
    with pytest.raises(InputError, match=cure):
        read(data)


def test_frames(read, tmp_path):
    data = b"".join((COUNTS // n).tobytes() + bytes(16) for n in (1, 2, 3))
    assert np.array_equal(read(data, frame_stride=976, frames=2).counts, COUNTS // 3)
    for frames, expected in (None, range(3)), ("1-2", range(1, 3)):
        sensor = Sensor.load(size=(24, 20), pixel_format="RG10", frame_stride=976, frames=frames)
        assert frame_indices(tmp_path / "a.raw", sensor) == expected
    with pytest.raises(InputError, match="no frame 3"):
        read(data, frame_stride=976, frames="1-3")
    with pytest.raises(InputError, match="cut short"):
        read(COUNTS.tobytes()[:-1])


def test_black_is_given_by_colour(read):
    assert read(COUNTS.tobytes(), pixel_format="SGBRG10", black="1,2,3,4").black == (3, 4, 1, 2)


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("a.TIF", tifffile.imwrite),
        ("a.npy", np.save),
        ("a.png", lambda path, counts: path.write_bytes(imagecodecs.png_encode(counts))),
        ("a.pgm", lambda path, counts: path.write_bytes(b"P5\n# 7\n24 20\n1023\n" + counts.astype(">u2").tobytes())),
    ],
)
def test_mosaics_in_pictures(tmp_path, name, write):
    write(path := tmp_path / name, COUNTS)
    frame = read_frame(path, Sensor.load(pattern="bggr", bits=10))
    assert np.array_equal(frame.counts, COUNTS) and (frame.pattern, frame.white) == ("BGGR", 1023)
    with pytest.raises(InputError, match="--pattern"):
        read_frame(path)
    if name == "a.pgm":
        assert read_frame(path, Sensor.load(pattern="BGGR")).white == 1023
    else:
        with pytest.raises(InputError, match="--bits"):
            read_frame(path, Sensor.load(pattern="BGGR"))
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(InputError, match="cut short"):
        read_frame(path, Sensor.load(pattern="BGGR", bits=10))


@pytest.mark.parametrize(("width", "height"), [(768, 512), (1920, 1080)])
def test_a_dump_is_never_taken_for_a_camera_with_its_length(tmp_path, width, height):
    (tmp_path / "a.raw").write_bytes(np.resize(COUNTS, (height, width)).tobytes())
    with pytest.raises(InputError, match=f"fits: --size {width}x{height} --pixel-format SRGGB16"):
        read_frame(tmp_path / "a.raw")


def test_layouts():
    assert fitting_layouts(6112 * 3040)[0] == Layout(4056, 3040, "SRGGB12_CSI2P", 6112, 1)
    assert Layout(1920, 1080, "SRGGB10_CSI2P", 2400, 7) in fitting_layouts(2400 * 1080 * 7)
    assert fitting_layouts(1_000_003) == []


def test_a_sensor_file_from_windows(tmp_path):
    lines = ['size = "1920 X 1080"', 'Pixel-Format = "srggb10_csi2p"', 'byte_order = "Big"', "black = [64, 65, 66, 67]"]
    lines += ['wb = "1.8, 1, 1.5"', "ccm = [[1.5, -0.5, 0], [0, 1, 0], [0, 0, 1]]", "# Caméra"]
    (tmp_path / "s.toml").write_bytes("\r\n".join(lines).encode("utf-8-sig"))
    keys = {"byte_order": "big", "black": (64, 65, 66, 67), "wb": (1.8, 1, 1.5), "ccm": "1.5,-.5,0,0,1,0,0,0,1"}
    assert Sensor.load(tmp_path / "s.toml") == Sensor.load(size=(1920, 1080), pixel_format="SRGGB10_CSI2P", **keys)
    assert Sensor.load(tmp_path / "s.toml", black="60").black == (60,)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("blak = 64", "unknown key 'blak'"),
        ("size = '30000x30000'", "400 megapixels"),
        ("wb = '1,8;1;1,5'", "3 numbers"),
        ("white = nan", "white"),
        ("matrix = [1, 1, 1, 1, 1, 1, 1, 1, 1]", "not a colour matrix"),
    ],
)
def test_a_faulty_key_is_named(tmp_path, line, message):
    (tmp_path / "s.toml").write_text(line)
    with pytest.raises(UsageError, match=rf"s\.toml: .*{message}"):
        Sensor.load(tmp_path / "s.toml")
