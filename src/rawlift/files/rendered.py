"""Writing TIFF, PNG, JPEG and WebP pictures from bands of rows."""

import io
import itertools
import logging
import struct
import zlib
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageCms

from rawlift.errors import OutputError
from rawlift.files.metadata import Metadata
from rawlift.files.tiff import LONG, MAX_FILE_BYTES, SHORT, UNDEFINED, Code, Tag, finish_tiff, image_tags, start_tiff

Bands = Iterable[NDArray[Any]]
"""From top to bottom, each rows x width x C of uint8 or uint16: grey or RGB, and then perhaps alpha."""

MAX_JPEG_SIDE, _MAX_WEBP_SIDE = 65500, 16383
_JPEG_SEGMENT = 65500
_STRIP_ROWS = 32


class Look(NamedTuple):
    """How a file's values are to be shown."""

    profile: bytes = b""
    chunks: Mapping[bytes, bytes] = {}
    """What a PNG says of its colours besides."""
    lossy: bool = False


LINEAR = Look(chunks={b"gAMA": (100_000).to_bytes(4)})


def srgb_profile() -> bytes:
    return ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()


def check_fits(path: Path, kind: str, width: int, height: int, pixel_bytes: int) -> None:
    """Refuse what a format cannot hold, before the work starts."""
    name, longest = {"jpg": ("JPEG", MAX_JPEG_SIDE), "webp": ("WebP", _MAX_WEBP_SIDE)}.get(kind, ("", 2**31))
    if max(width, height) > longest:
        raise OutputError(f"{path}: {width}x{height} pixels is too large for a {name}; write a PNG")
    if kind in ("dng", "tiff") and pixel_bytes * width * height > 0.98 * MAX_FILE_BYTES:
        raise OutputError(f"{path}: {width}x{height} pixels would pass the format's 4 GB; crop, or write a PNG")


def _peek(bands: Bands) -> tuple[int, int, Bands]:
    """The channels, the bytes of a sample, and all the bands."""
    rest = iter(bands)
    first = next(rest)
    return first.shape[2], first.itemsize, itertools.chain(iter([first]), rest)


def write_tiff(file: BinaryIO, width: int, height: int, bands: Bands, metadata: Metadata, look: Look) -> None:
    """Uncompressed: deflate would save a fifth of the size and double the time."""
    channels, depth, bands = _peek(bands)
    start_tiff(file)
    start = file.tell()
    for band in bands:
        file.write(band.astype(f"<u{depth}", copy=False).data)
    edges = start + channels * depth * width * np.append(np.arange(0, height, _STRIP_ROWS), height)
    tags = image_tags(width, height, channels, 8 * depth, photometric=1 + (channels > 2), compression=1)
    tags |= metadata.write(file) | ({} if channels % 2 else {Code.ExtraSamples: Tag.of(SHORT, 2)})
    tags |= {
        Code.RowsPerStrip: Tag.of(LONG, _STRIP_ROWS),
        Code.StripOffsets: Tag.of(LONG, edges[:-1]),
        Code.StripByteCounts: Tag.of(LONG, np.diff(edges)),
    }
    finish_tiff(file, tags | ({Code.ICCProfile: Tag.of(UNDEFINED, look.profile)} if look.profile else {}))


def write_png(file: BinaryIO, width: int, height: int, bands: Bands, metadata: Metadata, look: Look) -> None:
    """Pillow can write neither 16-bit colour nor a picture in parts."""
    channels, depth, bands = _peek(bands)
    pixel = channels * depth

    def chunk(name: bytes, data: bytes) -> None:
        file.writelines([len(data).to_bytes(4), name, data, zlib.crc32(data, zlib.crc32(name)).to_bytes(4)])

    file.write(b"\x89PNG\r\n\x1a\n")
    chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, 8 * depth, (0, 4, 2, 6)[channels - 1], 0, 0, 0))
    if look.profile:
        chunk(b"iCCP", b"ICC\0\0" + zlib.compress(look.profile))
    for name, data in look.chunks.items():
        chunk(name, data)
    chunk(b"eXIf", metadata.exif_block())
    if metadata.xmp:
        chunk(b"iTXt", b"XML:com.adobe.xmp\0\0\0\0\0" + metadata.xmp)
    deflate = zlib.compressobj(1, strategy=zlib.Z_RLE)
    for band in bands:
        for top in range(0, len(band), _STRIP_ROWS):
            rows = band[top : top + _STRIP_ROWS].astype(f">u{depth}").view(np.uint8).reshape(-1, pixel * width)
            changes = rows[:, pixel:] - rows[:, :-pixel]  # The filter "Sub".
            filtered = np.hstack([np.ones((len(rows), 1), np.uint8), rows[:, :pixel], changes])
            chunk(b"IDAT", deflate.compress(filtered.data))
    chunk(b"IDAT", deflate.flush())
    chunk(b"IEND", b"")


def _whole(width: int, height: int, bands: Bands) -> Image.Image:
    """At 8 bits."""
    channels, depth, bands = _peek(bands)
    image, top = Image.new(("L", "LA", "RGB", "RGBA")[channels - 1], (width, height)), 0
    for band in bands:
        band = band if depth == 1 else (band / np.float32(257)).round().astype(np.uint8)
        image.paste(Image.fromarray(band if channels > 1 else band[..., 0]), (0, top))
        top += len(band)
    return image


def _encode(file: BinaryIO, image: Image.Image, kind: str, **settings: Any) -> None:
    image.save(buffer := io.BytesIO(), kind, **settings)  # On a full disk, Pillow takes a short write for success.
    file.write(buffer.getbuffer())


def write_webp(file: BinaryIO, width: int, height: int, bands: Bands, metadata: Metadata, look: Look) -> None:
    """Lossless, or at quality 95 if the source was lossy. It has no grey, so a grey profile is left out."""
    image = _whole(width, height, bands)
    quality = {"quality": 95} if look.lossy else {"lossless": True, "quality": 20, "method": 1, "exact": True}
    profile = look.profile if image.mode.startswith("RGB") else b""
    _encode(file, image, "WEBP", exif=metadata.exif_block(), xmp=metadata.xmp, icc_profile=profile, **quality)


def write_jpeg(file: BinaryIO, width: int, height: int, bands: Bands, metadata: Metadata, look: Look) -> None:
    """At quality 95, with colour at full resolution."""
    image = _whole(width, height, bands)
    if len(metadata.xmp) > _JPEG_SEGMENT:
        logging.getLogger("rawlift").warning("XMP over 64 kB does not fit in a JPEG and is left out")
        metadata = replace(metadata, xmp=b"")
    exif = metadata.exif_block()
    if len(exif) > _JPEG_SEGMENT:
        logging.getLogger("rawlift").warning("EXIF over 64 kB does not fit in a JPEG and is left out")
        exif = Metadata().exif_block()
    tags = {"exif": b"Exif\0\0" + exif, "xmp": metadata.xmp, "icc_profile": look.profile}
    _encode(file, image, "JPEG", quality=95, subsampling=0, **tags)


WRITERS = {"tiff": write_tiff, "png": write_png, "jpg": write_jpeg, "webp": write_webp}
