"""Reading ordinary photos."""

from pathlib import Path
from typing import Any

import imagecodecs
import numpy as np
import tifffile
from numpy.typing import NDArray
from PIL import ExifTags, Image, UnidentifiedImageError

from rawlift.errors import InputError
from rawlift.files.limits import check_size
from rawlift.sensor.geometry import upright

PHOTO_SUFFIXES = frozenset({".png", ".jpg", ".jpeg", ".tif", ".tiff", ".webp", ".bmp", ".ppm", ".pgm", ".avif"})


def read_photo(path: str | Path) -> NDArray[Any]:
    """An upright H x W x 3 array, uint8 or uint16. Grey is repeated and alpha is dropped."""
    try:
        with Image.open(path) as image:
            check_size(*image.size)
            # Pillow would cut 16-bit colour to 8 bits.
            if image.format == "PNG" and image.mode != "P":
                orientation = Image.Image.getexif(image).get(ExifTags.Base.Orientation, 1)
                pixels = imagecodecs.png_decode(Path(path).read_bytes())
            elif image.format == "TIFF" and 16 in np.ravel(image.getexif().get(ExifTags.Base.BitsPerSample, 8)):
                orientation = image.getexif().get(ExifTags.Base.Orientation, 1)
                with tifffile.TiffFile(path) as tiff:
                    page = tiff.pages.first
                    pixels = np.moveaxis(page.asarray(), 0, -1) if page.axes == "SYX" else page.asarray()
            elif image.mode in ("I", "F"):
                raise InputError("holds neither 8-bit nor 16-bit samples")
            else:
                pixels = np.asarray(image.convert("RGB"))
                orientation = image.getexif().get(ExifTags.Base.Orientation, 1)
    except UnidentifiedImageError as error:
        raise InputError(f"{path}: is not a picture") from error
    except Exception as error:  # Decoders raise all kinds on damaged files.
        raise InputError(f"{path}: cannot be read: {getattr(error, 'strerror', None) or error}") from error
    pixels = np.atleast_3d(pixels)
    pixels = pixels[..., :3] if pixels.shape[2] >= 3 else pixels[..., [0, 0, 0]]
    return np.require(upright(pixels, orientation), requirements=["C", "W"])


def find_photos(folder: str | Path) -> list[Path]:
    """Every photo under `folder`, sorted, without hidden files and folders."""
    if not Path(folder).is_dir():
        raise InputError(f"{folder}: no such folder")
    return sorted(
        path
        for path in Path(folder).rglob("*")
        if path.suffix.lower() in PHOTO_SUFFIXES
        and path.is_file()
        and not any(part.startswith(".") for part in path.relative_to(folder).parts)
    )
