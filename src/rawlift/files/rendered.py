"""Writing TIFF, PNG and JPEG pictures from bands of rows."""

import io
import logging
import struct
import zlib
from collections.abc import Iterable
from dataclasses import replace
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageCms

from rawlift.files.metadata import Metadata
from rawlift.files.tiff import LONG, UNDEFINED, Code, Tag, finish_tiff, image_tags, start_tiff

Bands = Iterable[NDArray[Any]]  # Each is rows x width x 3; together they run from top to bottom.

MAX_JPEG_SIDE = 65500
_JPEG_SEGMENT = 65500
_STRIP_ROWS = 32


def srgb_profile() -> bytes:
    return ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()


def write_tiff(file: BinaryIO, width: int, height: int, bands: Bands, metadata: Metadata, profile: bytes) -> None:
    """16 bits, uncompressed: deflate would save a fifth of the size and double the time."""
    start_tiff(file)
    start = file.tell()
    for band in bands:
        file.write(band.astype("<u2", copy=False).data)
    edges = start + 6 * width * np.append(np.arange(0, height, _STRIP_ROWS), height)
    tags = image_tags(width, height, 3, 16, photometric=2, compression=1) | metadata.write(file)
    tags |= {
        Code.RowsPerStrip: Tag.of(LONG, _STRIP_ROWS),
        Code.StripOffsets: Tag.of(LONG, edges[:-1]),
        Code.StripByteCounts: Tag.of(LONG, np.diff(edges)),
    }
    finish_tiff(file, tags | ({Code.ICCProfile: Tag.of(UNDEFINED, profile)} if profile else {}))


def write_png(file: BinaryIO, width: int, height: int, bands: Bands, metadata: Metadata, profile: bytes) -> None:
    """16 bits, which Pillow cannot write in colour."""

    def chunk(name: bytes, data: bytes) -> None:
        file.writelines([len(data).to_bytes(4), name, data, zlib.crc32(data, zlib.crc32(name)).to_bytes(4)])

    file.write(b"\x89PNG\r\n\x1a\n")
    chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, 16, 2, 0, 0, 0))
    if profile:
        chunk(b"iCCP", b"sRGB\0\0" + zlib.compress(profile))
    else:
        chunk(b"gAMA", (100_000).to_bytes(4))
    chunk(b"eXIf", metadata.exif_block())
    if metadata.xmp:
        chunk(b"iTXt", b"XML:com.adobe.xmp\0\0\0\0\0" + metadata.xmp)
    deflate = zlib.compressobj(1, strategy=zlib.Z_RLE)
    for band in bands:
        for top in range(0, len(band), _STRIP_ROWS):
            rows = band[top : top + _STRIP_ROWS].astype(">u2").view(np.uint8).reshape(-1, 6 * width)
            filtered = np.hstack([np.ones((len(rows), 1), np.uint8), rows[:, :6], rows[:, 6:] - rows[:, :-6]])  # Sub.
            chunk(b"IDAT", deflate.compress(filtered.data))
    chunk(b"IDAT", deflate.flush())
    chunk(b"IEND", b"")


def write_jpeg(file: BinaryIO, width: int, height: int, bands: Bands, metadata: Metadata, profile: bytes) -> None:
    """8 bits at quality 95, with colour at full resolution."""
    image, top = Image.new("RGB", (width, height)), 0
    for band in bands:
        image.paste(Image.fromarray(band), (0, top))
        top += len(band)
    if len(metadata.xmp) > _JPEG_SEGMENT:
        logging.getLogger("rawlift").warning("XMP over 64 kB does not fit in a JPEG and is left out")
        metadata = replace(metadata, xmp=b"")
    exif = metadata.exif_block()
    if len(exif) > _JPEG_SEGMENT:
        logging.getLogger("rawlift").warning("EXIF over 64 kB does not fit in a JPEG and is left out")
        exif = Metadata().exif_block()
    jpeg = io.BytesIO()  # Given a real file, Pillow takes a short write on a full disk for success.
    image.save(jpeg, "JPEG", quality=95, subsampling=0, exif=b"Exif\0\0" + exif, xmp=metadata.xmp, icc_profile=profile)
    file.write(jpeg.getbuffer())
