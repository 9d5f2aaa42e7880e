"""Mosaics with no camera metadata: headerless dumps, and TIFF, PNG, PGM or .npy files."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from rawlift.errors import InputError
from rawlift.files.frame import Frame
from rawlift.files.layouts import fitting_layouts
from rawlift.files.limits import check_size

if TYPE_CHECKING:
    from rawlift.files.sensors import Sensor

ARRAY_SUFFIXES = frozenset({".tif", ".tiff", ".png", ".pgm", ".npy"})
_PGM = re.compile(rb"P5" + rb"(?:\s|#.*\n)+(\d{1,9})" * 3 + rb"\s")
_DEFECTS = 0.005  # The share of pixels that may exceed the stated depth.


def dump_frames(path: Path, sensor: "Sensor") -> range:
    """The frames of a dump to develop: those asked for, or all."""
    stride, step = _strides(sensor)
    assert sensor.size
    length = path.stat().st_size
    body = length - (sensor.offset or 0)
    count = max((body - stride * sensor.size[1]) // step + 1, 0)
    if count and sensor.frames:
        if sensor.frames[1] >= count:
            raise InputError(f"has no frame {sensor.frames[1]}: it holds {count}, counted from 0")
        return range(sensor.frames[0], sensor.frames[1] + 1)
    if not count or body > count * step:
        cure = "; --frames 0 reads the first frame anyway" if count else ""
        fits = "; ".join(map(str, fitting_layouts(length)[:3]))
        raise InputError(
            f"its {body} bytes are not whole frames of {step}: it is cut short, or size, pixel format or stride "
            f"is wrong{cure}" + (f". These would fit: {fits}" if fits else "")
        )
    return range(count)


def read_dump(path: Path, sensor: "Sensor", index: int) -> Frame:
    stride, step = _strides(sensor)
    assert sensor.size and sensor.form
    (width, height), form = sensor.size, sensor.form
    rows = np.fromfile(path, np.uint8, stride * height, offset=(sensor.offset or 0) + index * step)
    if rows.size < stride * height:
        raise InputError("is cut short")
    counts = form.unpack(rows.reshape(height, stride), width, sensor.byte_order == "big")
    if form.group == (1, 2):
        counts = _aligned(counts, form.bits, sensor)
    return Frame(counts, form.pattern, (0.0,) * 4, 2.0**form.bits - 1)


def read_array(path: Path, sensor: "Sensor") -> Frame:
    """A mosaic stored as a grey picture or a NumPy array. Floats run from 0 to 1 unless a depth or white is given."""
    try:
        counts, white = _load(path)
    except InputError:
        raise
    except Exception as error:  # Decoders raise all kinds on damaged files.
        raise InputError(f"is damaged or cut short: {error}") from error
    counts = counts.squeeze()
    if counts.ndim != 2 or counts.dtype.kind not in "uif":
        raise InputError(f"is not a mosaic of one channel: it holds {counts.dtype} of shape {counts.shape}")
    pattern = sensor.pattern or (sensor.pixel_format and sensor.pixel_format.pattern)
    if not pattern:
        raise InputError("does not name its Bayer pattern: give --pattern or --pixel-format")
    bits = sensor.bits or (sensor.pixel_format and sensor.pixel_format.bits)
    if bits:
        white = 2**bits - 1
        if counts.dtype.kind != "f" and counts.itemsize > 1:
            counts = _aligned(counts, bits, sensor)
    elif not white and not sensor.white:
        # A 16-bit file of 10-bit data would come out black, and counts stored as floats white.
        white = 1 if counts.dtype.kind == "f" else 256 ** min(counts.itemsize, 2) - 1
        usual = float(np.quantile(counts[:: 1 + counts.size // 2**20], 1 - _DEFECTS))
        if usual > 4 * white or (white == 65535 and usual < 2**14):
            raise InputError(f"does not state its depth, and its values reach {usual:.0f}: give --bits or --white")
    return Frame(counts, pattern, (0.0,) * 4, float(white))


def _strides(sensor: "Sensor") -> tuple[int, int]:
    """The bytes from one row to the next, and from one frame to the next."""
    if not sensor.size or not sensor.form:
        raise InputError("a dump needs both --size and --pixel-format, such as SRGGB10_CSI2P or SBGGR12")
    row = sensor.form.row_bytes(sensor.size[0])
    stride = sensor.stride or row
    step = sensor.frame_stride or stride * sensor.size[1]
    if stride < row:
        raise InputError(f"a stride of {stride} bytes is less than the {row} that a row takes")
    if step < stride * sensor.size[1]:
        raise InputError(
            f"a frame stride of {step} bytes is less than the {stride * sensor.size[1]} that a frame takes"
        )
    return stride, step


def _aligned(words: NDArray[Any], bits: int, sensor: "Sensor") -> NDArray[Any]:
    """The samples in 16-bit words, once the words are seen to agree with the stated depth and alignment."""
    if sensor.align == "high":
        if words.max() < 2**bits < 2**16 and (words & (1 << 16 - bits) - 1).any():
            raise InputError(f"its {bits} bits lie at the low end of each word: leave out --align high")
        return words >> 16 - bits
    if np.count_nonzero(words >= 2**bits) > _DEFECTS * words.size:
        if not (words & (1 << 16 - bits) - 1).any():
            cure = "they lie at the top of each word, so give --align high"
        elif words.byteswap().max() < 2**bits:
            cure = f"they fit with --byte-order {'little' if sensor.byte_order == 'big' else 'big'}"
        else:
            cure = "check the depth, --align and --byte-order"
        raise InputError(f"its values reach {words.max()}, more than {bits} bits hold: {cure}")
    return words


def _load(path: Path) -> tuple[NDArray[Any], int]:
    """The array, and the white level if the file states one."""
    suffix = path.suffix.lower()
    if suffix == ".npy":
        array = np.load(path, mmap_mode="r", allow_pickle=False)
        check_size(array.shape[-1], array.size // array.shape[-1])
        return np.array(array), 0
    if suffix == ".pgm":
        data = path.read_bytes()
        if not (header := _PGM.match(data[:4096])):
            raise InputError("is not a binary (P5) PGM file")
        width, height, white = map(int, header.groups())  # Pillow would rescale the samples.
        check_size(width, height)
        samples = np.frombuffer(data, ">u2" if white > 255 else "u1", width * height, header.end())
        return samples.reshape(height, width), 0 if white == 65535 else white
    if suffix == ".png":
        import imagecodecs

        data = path.read_bytes()
        if data[12:16] == b"IHDR":
            check_size(int.from_bytes(data[16:20]), int.from_bytes(data[20:24]))
        return imagecodecs.png_decode(data), 0
    import tifffile

    with tifffile.TiffFile(path) as tiff:
        page = tiff.pages.first
        check_size(page.imagewidth, page.size // page.imagewidth)
        return page.asarray(), 0
