"""The description of a sensor, from flags or a TOML file."""

import re
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, model_validator

from rawlift.files.pixel_formats import PixelFormat
from rawlift.files.settings import read_settings, validate_settings
from rawlift.sensor.bayer import MAX_PIXELS
from rawlift.sensor.colour import is_usable


def _numbers(*counts: int) -> BeforeValidator:
    """Accept a number, a list, a list of rows, or text with commas, spaces, semicolons or an x between numbers."""

    def split(value: Any) -> list[Any]:
        if isinstance(value, str):
            value = re.split(r"[\s,;xX\N{MULTIPLICATION SIGN}]+", value.strip())
        items = np.array(value, dtype=object).ravel().tolist()
        if len(items) not in counts:
            raise ValueError(f"expected {' or '.join(map(str, counts))} numbers, not {len(items)}")
        return items

    return BeforeValidator(split)


def _pixel_format(value: Any) -> PixelFormat:
    return value if isinstance(value, PixelFormat) else PixelFormat.parse(str(value).strip())


def _frames(value: Any) -> Any:
    if isinstance(value, list | tuple):
        value = "-".join(map(str, value))
    match = re.fullmatch(r"(\d{1,9})(?:\s*-\s*(\d{1,9}))?", str(value).strip())
    if not match or int(match[2] or match[1]) < int(match[1]):
        raise ValueError("expected a frame or a range such as 0-9, counted from 0")
    return int(match[1]), int(match[2] or match[1])


def _size(size: tuple[int, int]) -> tuple[int, int]:
    if min(size) < 2 or size[0] * size[1] > MAX_PIXELS:
        raise ValueError(f"must be at least 2x2, and the limit is {MAX_PIXELS // 10**6} megapixels")
    return size


def _matrix(values: tuple[float, ...]) -> tuple[float, ...]:
    if not is_usable(np.reshape(values, (3, 3))):
        raise ValueError("is not a colour matrix: it has no inverse, or takes white below zero")
    return values


Level = Annotated[float, Field(allow_inf_nan=False, gt=-1e10, lt=1e10)]
Matrix = Annotated[tuple[Level, ...], _numbers(9), AfterValidator(_matrix)]
Bytes = Annotated[int, Field(ge=0, lt=2**50)]
_UPPER = BeforeValidator(lambda value: str(value).strip().upper())
_LOWER = BeforeValidator(lambda value: str(value).strip().lower())


@dataclass(frozen=True)
class Sensor:
    """How to read a dump or a mosaic picture. Levels and colour also override those of a camera's file."""

    __pydantic_config__ = ConfigDict(allow_inf_nan=False)

    size: Annotated[tuple[int, int], _numbers(2), AfterValidator(_size)] | None = None
    pixel_format: Annotated[PixelFormat, BeforeValidator(_pixel_format)] | None = None
    pattern: Annotated[Literal["RGGB", "BGGR", "GRBG", "GBRG"], _UPPER] | None = None
    bits: Annotated[int, Field(ge=8, le=16)] | None = None
    align: Annotated[Literal["low", "high"], _LOWER] | None = None
    byte_order: Annotated[Literal["little", "big"], _LOWER] | None = None
    stride: Bytes | None = None
    offset: Bytes | None = None
    frame_stride: Bytes | None = None
    frames: Annotated[tuple[int, int], BeforeValidator(_frames)] | None = None
    black: Annotated[tuple[Level, ...], _numbers(1, 3, 4)] | None = None  # All; R, G, B; or R, Gr, Gb, B.
    white: Level | None = None
    wb: Annotated[tuple[Annotated[float, Field(ge=1e-3, le=1e5)], ...], _numbers(3)] | None = None
    matrix: Matrix | None = None  # XYZ to camera.
    ccm: Matrix | None = None  # White-balanced camera RGB to linear sRGB.
    noise: Annotated[tuple[Annotated[float, Field(ge=0, le=1)], ...], _numbers(2)] | None = None

    @model_validator(mode="before")
    @classmethod
    def _spell_keys_as_fields(cls, values: Any) -> Any:
        return {key.lower().replace("-", "_"): value for key, value in values.items()}

    def __post_init__(self) -> None:
        if self.matrix and self.ccm:
            raise ValueError("give matrix or ccm, not both")

    @classmethod
    def load(cls, path: str | Path | None = None, **keys: Any) -> "Sensor":
        """From a TOML file, keys, or both. Keys win, and those that are None are ignored."""
        saved = read_settings(path, cls) if path else cls()
        values = {field.name: getattr(saved, field.name) for field in fields(cls)}
        keys = {key: value for key, value in keys.items() if value is not None}
        for key, replaced in (
            ("matrix", "ccm"),
            ("ccm", "matrix"),
            ("pixel_format", "pattern"),
            ("pixel_format", "bits"),
        ):
            if key in keys:
                values[replaced] = None
        return validate_settings(values | keys, cls)

    @property
    def form(self) -> PixelFormat | None:
        """The pixel format, with `pattern` and `bits` laid over it."""
        base = self.pixel_format
        pattern, bits = self.pattern or (base and base.pattern), self.bits or (base and base.bits)
        if not pattern or not bits:
            return None
        return base._replace(pattern=pattern) if base and base.packed else PixelFormat(pattern, bits, False)
