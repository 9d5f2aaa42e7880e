"""TIFF directories, the structure inside EXIF, DNG and most RAW files.

Tags keep their exact type and bytes, so that metadata can be copied from one file to another unchanged.
"""

import struct
from collections.abc import Container
from enum import IntEnum
from typing import BinaryIO, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

BYTE, ASCII, SHORT, LONG, RATIONAL, UNDEFINED, SRATIONAL, DOUBLE = 1, 2, 3, 4, 5, 7, 10, 12
_DTYPES = dict(enumerate(["u1", "u1", "u2", "u4", "u4", "i1", "u1", "i2", "i4", "i4", "f4", "f8", "u4"], start=1))
_MAX_ENTRIES = 1000
MAX_FILE_BYTES = 2**32


class Code(IntEnum):
    """The tags that rawlift reads or writes by name."""

    NewSubfileType = 254
    ImageWidth = 256
    ImageLength = 257
    BitsPerSample = 258
    Compression = 259
    Photometric = 262
    Make = 271
    Model = 272
    StripOffsets = 273
    Orientation = 274
    SamplesPerPixel = 277
    RowsPerStrip = 278
    StripByteCounts = 279
    PlanarConfiguration = 284
    Software = 305
    TileWidth = 322
    TileLength = 323
    TileOffsets = 324
    TileByteCounts = 325
    SubIFDs = 330
    ExtraSamples = 338
    SampleFormat = 339
    YCbCrSubSampling = 530
    XMP = 700
    CFARepeatPatternDim = 33421
    CFAPattern = 33422
    ExposureTime = 33434
    FNumber = 33437
    Exif = 34665
    ICCProfile = 34675
    GPS = 34853
    ISO = 34855
    ExifVersion = 36864
    DateTimeOriginal = 36867
    FocalLength = 37386
    MakerNote = 37500
    ColorSpace = 40961
    PixelXDimension = 40962
    PixelYDimension = 40963
    FocalPlaneXResolution = 41486
    FocalPlaneYResolution = 41487
    LensSpecification = 42034
    LensModel = 42036
    DNGVersion = 50706
    DNGBackwardVersion = 50707
    UniqueCameraModel = 50708
    CFAPlaneColor = 50710
    CFALayout = 50711
    BlackLevelRepeatDim = 50713
    BlackLevel = 50714
    BlackLevelDeltaH = 50715
    BlackLevelDeltaV = 50716
    WhiteLevel = 50717
    DefaultScale = 50718
    DefaultCropOrigin = 50719
    DefaultCropSize = 50720
    ColorMatrix1 = 50721
    ColorMatrix2 = 50722
    CameraCalibration1 = 50723
    CameraCalibration2 = 50724
    AnalogBalance = 50727
    AsShotNeutral = 50728
    AsShotWhiteXY = 50729
    BaselineExposure = 50730
    LensInfo = 50736
    CalibrationIlluminant1 = 50778
    CalibrationIlluminant2 = 50779
    ActiveArea = 50829
    NoiseReductionApplied = 50935
    PreviewColorSpace = 50970
    OpcodeList1 = 51008
    OpcodeList2 = 51009
    OpcodeList3 = 51022
    NoiseProfile = 51041


class Tag(NamedTuple):
    kind: int
    values: NDArray[np.generic]  # A rational is two values.

    @classmethod
    def of(cls, kind: int, values: ArrayLike | bytes) -> "Tag":
        """A tag that holds numbers, text or bytes."""
        if isinstance(values, str):
            values = values.encode() + b"\0"
        if isinstance(values, bytes):
            return cls(kind, np.frombuffer(values, np.uint8))
        array = np.ravel(values)
        if kind in (RATIONAL, SRATIONAL):
            array = array.clip(-2e9 if kind == SRATIONAL else 0, 2e9)
            below = 10 ** np.floor(np.log10(2e9 / np.abs(array).clip(2e3))).astype(np.int64)
            pairs = np.stack([np.rint(array * below).astype(np.int64), below], axis=1)
            array = (pairs // np.gcd(*pairs.T)[:, None]).ravel()
        return cls(kind, array.astype(_DTYPES[kind]))


class Directory(dict[int, Tag]):
    """Tags by their code."""

    def numbers(self, code: int, *default: float) -> NDArray[np.float64]:
        """A tag's values, or `default` if it has none. A rational over zero counts as zero."""
        if code not in self:
            return np.array(default, np.float64)
        with np.errstate(invalid="ignore"):
            values = np.nan_to_num(self[code].values.astype(np.float64), posinf=0, neginf=0)
        if self[code].kind in (RATIONAL, SRATIONAL):
            return np.divide(values[::2], values[1::2], out=np.zeros(values.size // 2), where=values[1::2] != 0)
        return values

    def integer(self, code: int, default: int = 0) -> int:
        return int(self.numbers(code, default)[0])

    def data(self, code: int) -> bytes:
        return self[code].values.tobytes() if code in self else b""

    def text(self, code: int) -> str:
        return self.data(code).partition(b"\0")[0].decode(errors="replace").strip()

    def only(self, codes: Container[int]) -> "Directory":
        """Copies of some tags, which do not keep the file's bytes alive."""
        return Directory({code: Tag(tag.kind, tag.values.copy()) for code, tag in self.items() if code in codes})


class Tiff:
    """The directories in a TIFF structure. Tags and directories that point outside it are left out, and noted."""

    def __init__(self, data: bytes) -> None:
        self.data = data
        self.cut_short = False
        self._order = ">" if data[:2] == b"MM" else "<"
        self._first = self._long(4)
        self.root = self.directory(self._first)

    def directory(self, offset: int) -> Directory:
        tags = Directory()
        for entry in range(offset + 2, offset + 2 + 12 * self._entries(offset), 12):
            code, kind, count = struct.unpack_from(f"{self._order}HHI", self.data, entry)
            if kind in _DTYPES and count:
                dtype = np.dtype(self._order + _DTYPES[kind])
                count *= 2 if kind in (RATIONAL, SRATIONAL) else 1
                start = entry + 8 if count * dtype.itemsize <= 4 else self._long(entry + 8)
                if start + count * dtype.itemsize <= len(self.data):
                    tags[code] = Tag(kind, np.frombuffer(self.data, dtype, count, start))
                else:
                    self.cut_short = True
        return tags

    def child(self, parent: Directory, code: int) -> Directory:
        """The directory that a tag points to."""
        return self.directory(parent.integer(code))

    def images(self) -> list[Directory]:
        """The first few directories of the main chain, each followed by its SubIFDs."""
        found, offset = [], self._first
        for _ in range(8):
            if tags := self.directory(offset):
                found += [tags, *(self.directory(int(child)) for child in tags.numbers(Code.SubIFDs)[:8])]
                offset = self._long(offset + 2 + 12 * self._entries(offset))
        return found

    def offset_of(self, tag: Tag) -> int:
        """Where one of this structure's tags keeps its values."""
        return int(tag.values.ctypes.data - np.frombuffer(self.data, np.uint8).ctypes.data)

    def _long(self, offset: int) -> int:
        return int.from_bytes(self.data[offset : offset + 4], "big" if self._order == ">" else "little")

    def _entries(self, offset: int) -> int:
        if offset < 8:
            return 0
        count = struct.unpack_from(f"{self._order}H", self.data, offset)[0] if offset + 2 <= len(self.data) else 1
        if offset + 2 + 12 * count > len(self.data):
            self.cut_short = True
            return 0
        return min(count, _MAX_ENTRIES)


def start_tiff(file: BinaryIO) -> None:
    file.write(b"II*\0\0\0\0\0")


def write_directory(file: BinaryIO, tags: dict[int, Tag]) -> Tag:
    """Append a directory, and return a tag that points to it."""
    entries = []
    for code, (kind, values) in sorted(tags.items()):
        data = values.astype(values.dtype.newbyteorder("<")).tobytes()
        if len(data) > 4:
            data = struct.pack("<I", _append(file, data))
        entries.append(struct.pack("<HHI4s", code, kind, values.size // (1 + (kind in (RATIONAL, SRATIONAL))), data))
    return Tag.of(LONG, _append(file, struct.pack("<H", len(entries)) + b"".join(entries) + bytes(4)))


def finish_tiff(file: BinaryIO, root: dict[int, Tag]) -> None:
    """Append the first directory and point the header to it."""
    pointer = write_directory(file, root)
    file.seek(4)
    file.write(pointer.values.astype("<u4").tobytes())


def image_tags(width: int, height: int, samples: int, bits: int, photometric: int, compression: int) -> dict[int, Tag]:
    """The tags that describe any image, apart from where its pixels lie."""
    return {
        Code.NewSubfileType: Tag.of(LONG, 0),
        Code.ImageWidth: Tag.of(LONG, width),
        Code.ImageLength: Tag.of(LONG, height),
        Code.BitsPerSample: Tag.of(SHORT, [bits] * samples),
        Code.Compression: Tag.of(SHORT, compression),
        Code.Photometric: Tag.of(SHORT, photometric),
        Code.SamplesPerPixel: Tag.of(SHORT, samples),
        Code.PlanarConfiguration: Tag.of(SHORT, 1),
    }


def write_strip(file: BinaryIO, data: bytes, rows: int) -> dict[int, Tag]:
    """Append a whole image as one strip, and return the tags that locate it."""
    return {
        Code.StripOffsets: Tag.of(LONG, _append(file, data)),
        Code.StripByteCounts: Tag.of(LONG, len(data)),
        Code.RowsPerStrip: Tag.of(LONG, rows),
    }


def _append(file: BinaryIO, data: bytes) -> int:
    file.write(bytes(-file.tell() % 4))
    offset = file.tell()
    file.write(data)
    return offset
