"""Reading ordinary pictures."""

import io
import itertools
import struct
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import imagecodecs
import numpy as np
import tifffile
from numpy.typing import NDArray
from PIL import Image, ImageCms, UnidentifiedImageError

from rawlift.errors import InputError
from rawlift.files.limits import check_size
from rawlift.files.metadata import Metadata, tiff_metadata
from rawlift.files.rendered import Look, srgb_profile
from rawlift.files.tiff import Code, Tiff
from rawlift.sensor.geometry import upright

PHOTO_SUFFIXES = frozenset({".png", ".jpg", ".jpeg", ".tif", ".tiff", ".webp", ".bmp", ".ppm", ".pgm", ".avif"})
_TIFF_STARTS = b"II*\0", b"MM\0*", b"II+\0", b"MM\0+"
_FORMATS = ["PNG", "JPEG", "TIFF", "WEBP", "BMP", "PPM", "AVIF"]


@dataclass(frozen=True)
class Picture:
    pixels: NDArray[Any]
    """Upright, uint8 or uint16, H x W x C: grey or RGB, and then perhaps straight alpha."""
    look: Look
    metadata: Metadata
    frames: int
    """How many the file holds. This is the first."""


def read_picture(path: str | Path) -> Picture:
    try:
        data = Path(path).read_bytes()
        if data[:4] in _TIFF_STARTS:
            with tifffile.TiffFile(io.BytesIO(data)) as tiff:
                page = tiff.pages.first
                if page.bitspersample == 16 and page.photometric in (0, 1, 2):  # Pillow has only some of these layouts.
                    check_size(page.imagewidth, page.imagelength)
                    pixels = upright(_deep_pixels(page), page.tags.valueof(Code.Orientation, 1))
                    return _described(pixels, Look(page.iccprofile or b""), Tiff(data), b"", _pages(tiff))
        with Image.open(io.BytesIO(data), formats=_FORMATS) as image:
            check_size(*image.size)
            return _decode(image, data)
    except UnidentifiedImageError as error:
        raise InputError(f"{path}: is not a PNG, JPEG, TIFF or WebP picture") from error
    except Exception as error:  # Decoders raise all kinds on damaged files.
        raise InputError(f"{path}: cannot be read: {getattr(error, 'strerror', None) or error}") from error


def read_photo(path: str | Path) -> NDArray[Any]:
    """An upright H x W x 3 array, uint8 or uint16. Grey is repeated and alpha is dropped."""
    pixels = read_picture(path).pixels
    return np.require(pixels[..., :3] if pixels.shape[2] >= 3 else pixels[..., [0, 0, 0]], requirements=["C", "W"])


def _decode(image: Image.Image, data: bytes) -> Picture:
    look, info = Look(image.info.get("icc_profile") or b""), image.info
    if image.format == "PNG":  # Pillow would cut 16-bit colour to 8 bits.
        chunks, pixels = _png_chunks(data), imagecodecs.png_decode(data)
        look = look._replace(chunks={name: chunks[name] for name in _PNG_COLOUR if name in chunks})
        info = {"exif": chunks.get(b"eXIf", b"")} | info
    elif image.mode in ("I", "F"):
        raise InputError("holds neither 8-bit nor 16-bit samples")
    else:
        if image.mode == "CMYK" and look.profile:
            source, look = io.BytesIO(look.profile), Look(srgb_profile())
            image = ImageCms.profileToProfile(image, source, io.BytesIO(look.profile), outputMode="RGB") or image
        mode = "L" if image.mode in ("1", "L", "LA") else "RGB"
        pixels = np.asarray(image.convert(mode + "A" * image.has_transparency_data))
        look = look._replace(lossy=data.startswith(b"\xff\xd8") or (image.format == "WEBP" and _is_lossy_webp(data)))
    if data[:4] in _TIFF_STARTS:  # Pillow has turned it upright.
        with tifffile.TiffFile(io.BytesIO(data)) as tiff:
            return _described(np.atleast_3d(pixels), look, Tiff(data), b"", _pages(tiff))
    exif = Tiff(info.get("exif", b"").removeprefix(b"Exif\0\0"))
    frames = 1 if image.format == "MPO" else getattr(image, "n_frames", 1)  # A JPEG's others are previews and maps.
    pixels = upright(np.atleast_3d(pixels), exif.root.integer(Code.Orientation))
    return _described(pixels, look, exif, info.get("xmp", b""), frames)


def _described(pixels: NDArray[Any], look: Look, exif: Tiff, xmp: bytes, frames: int) -> Picture:
    metadata, space = tiff_metadata(exif), exif.child(exif.root, Code.Exif).integer(Code.ColorSpace)
    metadata = replace(metadata, xmp=xmp or metadata.xmp).rendered(srgb=space == 1 if space else not look.profile)
    return Picture(pixels, look, metadata, frames)


def _pages(tiff: tifffile.TiffFile) -> int:
    """Previews do not count."""
    return sum(not page.aspage().is_reduced for page in itertools.islice(tiff.pages, 100))


_PNG_COLOUR = b"cICP", b"sRGB", b"gAMA", b"cHRM"


def _png_chunks(data: bytes) -> dict[bytes, bytes]:
    chunks, start = {}, 8
    while start + 12 <= len(data):
        size, name = struct.unpack_from(">I4s", data, start)
        if name in (*_PNG_COLOUR, b"eXIf"):
            chunks[name] = data[start + 8 : start + 8 + size]
        start += size + 12
    return chunks


def _is_lossy_webp(data: bytes) -> bool:
    start = 12
    while start < len(data) and data[start : start + 4] not in (b"VP8 ", b"VP8L"):
        start += 8 + (int.from_bytes(data[start + 4 : start + 8], "little") + 1 & -2)
    return data[start + 3 : start + 4] == b" "


def _deep_pixels(page: tifffile.TiffPage) -> NDArray[np.uint16]:
    pixels = np.atleast_3d(np.moveaxis(page.asarray(), 0, -1) if page.axes == "SYX" else page.asarray())
    if pixels.dtype != np.uint16:
        raise InputError("holds signed or floating-point samples")
    colours, extra = 3 if page.photometric == 2 else 1, next(iter(page.extrasamples), 0)
    pixels = pixels[..., : colours + (extra > 0)]
    if page.photometric == 0:
        pixels[..., 0] = ~pixels[..., 0]
    if extra == 1:  # Premultiplied.
        pixels[..., :-1] = np.rint(pixels[..., :-1] * (np.float32(65535) / pixels[..., -1:].clip(1))).clip(0, 65535)
    return pixels


def through_jpeg(pixels: NDArray[np.uint8], quality: int, halve_colour: bool = True) -> NDArray[np.uint8]:
    """H x W x 3 pixels as a JPEG file would give them back."""
    Image.fromarray(pixels).save(file := io.BytesIO(), "JPEG", quality=quality, subsampling=2 * halve_colour)
    return np.array(Image.open(file))
