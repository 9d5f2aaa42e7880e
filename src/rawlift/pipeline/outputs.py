"""The kinds of picture that rawlift writes."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from rawlift.errors import UsageError

_COMMON = {"tiff": "tiff", "tif": "tiff", "png": "png", "jpg": "jpg", "jpeg": "jpg"}
FORMATS, PICTURE_FORMATS = {"dng": "dng"} | _COMMON, _COMMON | {"webp": "webp"}
"""By extension: what `develop` writes, and what `upscale` does."""
_EXTENSIONS = {*FORMATS, *PICTURE_FORMATS, "avif", "heic", "jxl", "exr", "bmp", "gif", "ppm", "pgm", "npy"}
MAX_EXPOSURE = 10


@dataclass(frozen=True)
class Output:
    """The choices that shape an output file. `Developed.save` describes them."""

    format: str = "dng"
    overwrite: bool = False
    linear: bool = False
    exposure: float = 0.0
    strip_location: bool = False

    def __post_init__(self) -> None:
        if self.format not in FORMATS.values():
            raise UsageError(f"the format must be dng, tiff, png or jpg, not {self.format!r}")
        if not abs(self.exposure) <= MAX_EXPOSURE:
            raise UsageError(f"exposure must be within {MAX_EXPOSURE} stops, not {self.exposure}")
        if self.linear and self.format == "jpg":
            raise UsageError("linear output needs 16 bits: write a TIFF, PNG or DNG")
        if self.linear and self.exposure and self.format != "dng":
            raise UsageError("linear output keeps the sensor's levels, so it takes no exposure")


def format_of(path: Path, formats: Mapping[str, str] = FORMATS) -> str:
    if (extension := path.suffix[1:].lower()) not in formats:
        *others, last = dict.fromkeys(formats.values())
        raise UsageError(f"{path}: the name must end in .{', .'.join(others)} or .{last}")
    return formats[extension]


def names_file(output: Path) -> bool:
    """Whether `-o` names a picture rather than a folder."""
    return output.is_file() or (output.suffix[1:].lower() in _EXTENSIONS and not output.is_dir())
