"""Reading a camera's RAW file."""

from contextlib import suppress
from dataclasses import replace

import numpy as np
import rawpy

from rawlift.errors import InputError
from rawlift.files.dng_input import read_dng
from rawlift.files.frame import Frame
from rawlift.files.libraw import DEMOSAICED, MONOCHROME, NotRawError, decoded, not_bayer
from rawlift.files.metadata import Metadata, boxes, cr3_metadata, jpeg_metadata, tiff_metadata
from rawlift.files.tiff import ASCII, RATIONAL, SHORT, Code, Directory, Tag, Tiff
from rawlift.sensor.bayer import PATTERNS, SITES
from rawlift.sensor.colour import Gains, camera_matrix, is_usable
from rawlift.sensor.geometry import Rect

_TIFF_MAGIC = (b"II*\0", b"MM\0*", b"IIRO", b"IIRS", b"MMOR", b"IIU\0")
_ORIENTATIONS = (1, 2, 4, 3, 5, 8, 6, 7)  # By LibRaw's `flip`.
_JPEG_XS = b"\xff\x10\xff\x50"


def read_camera(data: bytes) -> Frame:
    """The Bayer frame in a RAW file's bytes."""
    tiff = Tiff(data if data[:4] in _TIFF_MAGIC else b"")
    images = tiff.images()
    if _needed_bytes(data, images) > len(data):
        raise InputError("is cut short: its header points past its end")
    if Code.DNGVersion in tiff.root:
        return read_dng(tiff, images)
    if any(data.startswith(_JPEG_XS, tags.integer(Code.StripOffsets)) for tags in images):
        raise InputError("uses Nikon's High Efficiency compression, which LibRaw cannot decode; shoot lossless")
    try:
        with decoded(data) as raw:
            return replace(_frame(raw), metadata=_metadata(raw, data, tiff))
    except NotRawError as error:
        if tiff.cut_short:
            raise InputError("is damaged or cut short: its header points past its end") from error
        raise


def _needed_bytes(data: bytes, images: list[Directory]) -> float:
    """How long the file says it is. LibRaw would fill some missing ends with black."""
    ends: list[float] = [0]
    for tags in images:
        for offsets, sizes in ((Code.StripOffsets, Code.StripByteCounts), (Code.TileOffsets, Code.TileByteCounts)):
            starts, lengths = tags.numbers(offsets), tags.numbers(sizes)
            if starts.size == lengths.size > 0 and data[:4] != b"IIU\0":  # Panasonic's strip tags are placeholders.
                ends.append((starts + lengths).max())
    if data[4:12] == b"ftypcrx ":
        ends += [end for name, _, end in boxes(data, 0, len(data)) if name in (b"moov", b"mdat")]
    if data.startswith(b"FUJIFILM"):
        ends.append(int.from_bytes(data[100:104]) + int.from_bytes(data[104:108]))
    return max(ends)


def _frame(raw: rawpy.RawPy) -> Frame:
    cell, sizes = raw.raw_pattern, raw.sizes
    if cell is None:
        raise InputError(DEMOSAICED)
    if raw.num_colors == 1:
        raise InputError(MONOCHROME)
    if cell.shape != (2, 2):
        raise not_bayer(cell.shape)
    colours = [raw.raw_color(sizes.top_margin + row, sizes.left_margin + column) for row, column in SITES]
    pattern = "".join(chr(raw.color_desc.ljust(4)[colour]) for colour in colours)
    counts = raw.raw_image_visible.copy()
    if pattern not in PATTERNS or counts.shape != (sizes.height, sizes.width):  # SuperCCD is stored at 45 degrees.
        raise not_bayer(())

    gains = _gains(raw.camera_whitebalance)
    matrix = raw.rgb_xyz_matrix[:3].astype(np.float64)
    to_srgb = raw.color_matrix[:, :3].astype(np.float64)
    if not is_usable(matrix) and is_usable(to_srgb):  # Some makers store their own, from camera to sRGB.
        matrix = camera_matrix(to_srgb, _gains(raw.daylight_whitebalance) or (1, 1, 1))

    # LibRaw takes a row or column off a crop that starts on an odd one.
    width, height = (length + length % 2 for length in (sizes.crop_width, sizes.crop_height))
    crop = Rect(sizes.crop_left_margin - sizes.left_margin, sizes.crop_top_margin - sizes.top_margin, width, height)
    stretch = Directory({Code.DefaultScale: Tag.of(RATIONAL, [sizes.pixel_aspect, 1])})
    return Frame(
        counts,
        pattern,
        black=tuple(float(raw.black_level_per_channel[colour]) for colour in colours),
        white=float(raw.white_level),
        gains=gains,
        matrix=matrix if is_usable(matrix) else None,
        orientation=_ORIENTATIONS[sizes.flip & 7],
        default_crop=crop if crop.fits(counts.shape) else None,
        image_tags=stretch if sizes.pixel_aspect != 1 else Directory(),
    )


def _gains(values: list[float]) -> Gains | None:
    red, green, blue = values[:3]
    return (red / green, 1.0, blue / green) if all(0 < value < 1e9 for value in values[:3]) else None


def _metadata(raw: rawpy.RawPy, data: bytes, tiff: Tiff) -> Metadata:
    """The file's own tags, with gaps filled from what LibRaw found in the maker notes."""
    metadata = cr3_metadata(data) if data[4:12] == b"ftypcrx " else tiff_metadata(tiff)
    if not metadata.exif or data[:4] == b"IIU\0":
        with suppress(rawpy.LibRawError, OSError, ValueError):
            preview = jpeg_metadata(bytes(raw.extract_thumb().data))
            metadata = preview if preview.exif else metadata
    shot, lens, exif = raw.other, raw.lens, metadata.exif
    for code, kind, value in (
        (Code.ExposureTime, RATIONAL, shot.shutter_speed),
        (Code.FNumber, RATIONAL, shot.aperture),
        (Code.FocalLength, RATIONAL, shot.focal_length),
        (Code.ISO, SHORT, min(shot.iso_speed, 65535)),
    ):
        if value > 0:
            exif.setdefault(code, Tag.of(kind, value))
    if shot.timestamp.year > 1980:
        exif.setdefault(Code.DateTimeOriginal, Tag.of(ASCII, f"{shot.timestamp:%Y:%m:%d %H:%M:%S}"))
    if lens.model and not exif.text(Code.LensModel):
        exif[Code.LensModel] = Tag.of(ASCII, lens.model)
    if lens.min_focal > 0 and lens.max_focal > 0:
        exif.setdefault(Code.LensSpecification, Tag.of(RATIONAL, [lens.min_focal, lens.max_focal, 0, 0]))
    return metadata
