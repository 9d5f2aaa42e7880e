"""Reading a frame from any file that rawlift develops."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from rawlift.errors import InputError
from rawlift.files.camera import read_camera
from rawlift.files.dumps import ARRAY_SUFFIXES, dump_frames, read_array, read_dump
from rawlift.files.frame import Frame
from rawlift.files.layouts import Layout, fitting_layouts
from rawlift.files.libraw import NotRawError
from rawlift.files.tiff import Code, Directory

if TYPE_CHECKING:
    from rawlift.files.sensors import Sensor

_CAMERAS = "3fr arw cr2 cr3 crw dcr dng erf fff gpr iiq kdc mef mos mrw nef nrw orf pef raf raw rw2 rwl sr2 srf srw x3f"
CAMERA_SUFFIXES = frozenset(f".{name}" for name in _CAMERAS.split())
DUMP_SUFFIXES = frozenset({".raw", ".bin", ".dat", ".bayer", ".raw8", ".raw10", ".raw12", ".raw14", ".raw16"})
_MAX_CAMERA_BYTES = 2**31 - 2  # LibRaw's limit.
_PICTURES = (b"\xff\xd8\xff", b"\x89PNG", b"II*\0", b"MM\0*", b"P5\n", b"\x93NUMPY")


class UnknownLayoutError(InputError):
    """A file has no header, and the layouts in `layouts` would fit its size."""

    def __init__(self, message: str, layouts: list[Layout]) -> None:
        super().__init__(message)
        self.layouts = layouts


def suffixes(sensor: "Sensor | None") -> frozenset[str]:
    """What to look for in a folder."""
    if sensor and sensor.size:
        return DUMP_SUFFIXES | {".pgm", ".npy"}
    return ARRAY_SUFFIXES if _describes_mosaic(sensor) else CAMERA_SUFFIXES


def frame_indices(path: Path, sensor: "Sensor | None") -> range:
    """The frames to develop. Only a dump can hold several."""
    with _named(path):
        return dump_frames(path, sensor) if sensor and _is_dump(path, sensor) else range(1)


def read_frame(path: Path, sensor: "Sensor | None" = None, index: int | None = None) -> Frame:
    """One frame, by default the first, with the sensor's levels and colour laid over the file's own."""
    with _named(path):
        if sensor and _is_dump(path, sensor):
            frame = read_dump(path, sensor, dump_frames(path, sensor)[0] if index is None else index)
        elif sensor and _describes_mosaic(sensor) and path.suffix.lower() in ARRAY_SUFFIXES:
            frame = read_array(path, sensor)
        else:
            frame = _read_camera(path)
        if sensor:
            frame = _overridden(frame, sensor)
        if min(frame.counts.shape) < 2:
            raise InputError("is smaller than one 2x2 Bayer cell")
        if not -1e10 < min(frame.black) <= max(frame.black) < frame.white - 1e-6 * abs(frame.white) < 1e10:
            raise InputError(f"its white level, {frame.white:g}, is not above its black level, {max(frame.black):g}")
        if frame.counts.dtype.kind == "f" and not np.isfinite(frame.counts).all():
            raise InputError("holds NaN or infinite values")
        return frame


@contextmanager
def _named(path: Path) -> Iterator[None]:
    """Check that there is a file to read, and put its name before any error."""
    try:
        if not path.is_file():
            raise InputError("is not a regular file" if path.exists() else "no such file")
        if not path.stat().st_size:
            raise InputError("is empty")
        yield
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    except InputError as error:
        error.args = (f"{path}: {error}",)
        raise


def _describes_mosaic(sensor: "Sensor | None") -> bool:
    return bool(sensor and (sensor.size or sensor.pixel_format or sensor.pattern))


def _is_dump(path: Path, sensor: "Sensor") -> bool:
    return _describes_mosaic(sensor) and path.suffix.lower() not in ARRAY_SUFFIXES | (CAMERA_SUFFIXES - DUMP_SUFFIXES)


def _read_camera(path: Path) -> Frame:
    length, data = path.stat().st_size, b""
    try:
        if length > _MAX_CAMERA_BYTES:
            raise NotRawError("is too large for a camera RAW file")
        data = path.read_bytes()
        return read_camera(data)
    except NotRawError as error:
        if path.suffix.lower() in CAMERA_SUFFIXES - DUMP_SUFFIXES:
            raise InputError(f"{error}, or it is damaged") from error
        if data.startswith(_PICTURES):
            cure = "; if it holds a Bayer mosaic, give --pattern" if path.suffix.lower() in ARRAY_SUFFIXES else ""
            raise InputError(f"is not a camera RAW file{cure}") from error
        if layouts := fitting_layouts(length):
            fits = "; ".join(map(str, layouts[:3]))
            message = f"has no camera header, so its layout must be given. Its size fits: {fits} (see rawlift info)"
            raise UnknownLayoutError(message, layouts) from error
        raise InputError(f"{error}; for a sensor dump, give --size and --pixel-format") from error


def _overridden(frame: Frame, sensor: "Sensor") -> Frame:
    if sensor.black:
        red, green_r, green_b, blue = (
            sensor.black[i] for i in {1: (0,) * 4, 3: (0, 1, 1, 2), 4: range(4)}[len(sensor.black)]
        )
        rows = frame.pattern[:2], frame.pattern[2:]
        levels = ({"R": red, "B": blue, "G": green_r if "R" in row else green_b}[c] for row in rows for c in row)
        frame = replace(frame, black=tuple(levels))
    if sensor.white is not None:
        frame = replace(frame, white=sensor.white)
    if sensor.wb:
        tags = frame.colour_tags.only(frame.colour_tags.keys() - {Code.AsShotWhiteXY})
        frame = replace(frame, gains=(sensor.wb[0] / sensor.wb[1], 1.0, sensor.wb[2] / sensor.wb[1]), colour_tags=tags)
    if sensor.matrix:
        frame = replace(frame, matrix=np.reshape(sensor.matrix, (3, 3)), colour_tags=Directory())
    return frame
