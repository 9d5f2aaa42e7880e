"""The kinds of picture that `develop` writes."""

from dataclasses import dataclass
from pathlib import Path

from rawlift.errors import UsageError

FORMATS = {"dng": "dng", "tiff": "tiff", "tif": "tiff", "png": "png", "jpg": "jpg", "jpeg": "jpg"}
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


def format_of(path: Path) -> str:
    if (extension := path.suffix[1:].lower()) not in FORMATS:
        raise UsageError(f"{path}: the name must end in .dng, .tiff, .png or .jpg")
    return FORMATS[extension]
