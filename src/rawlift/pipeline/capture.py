"""From a file to the mosaic that the network takes. PyTorch is not needed yet."""

import math
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from rawlift.errors import InputError, UsageError
from rawlift.files.frame import Frame
from rawlift.files.sources import frame_indices, read_frame
from rawlift.files.tiff import Directory
from rawlift.sensor.colour import Renderer, camera_matrix, estimate_gains
from rawlift.sensor.defects import repair_defects
from rawlift.sensor.estimate import estimate_noise
from rawlift.sensor.geometry import Rect, stored_rect, upright, upright_rect
from rawlift.sensor.levels import find_white, normalise
from rawlift.sensor.noise import Noise

if TYPE_CHECKING:
    from rawlift.files.sensors import Sensor

MAX_STRENGTH = 10


@dataclass(frozen=True)
class Options:
    """The choices that shape the network's input. `rawlift.develop` describes them."""

    sensor: "Sensor | None" = None
    strength: float = 1.0
    crop: tuple[int, int, int, int] | None = None
    dark_frame: Path | None = None
    keep_hot_pixels: bool = False

    def __post_init__(self) -> None:
        if not 0 <= self.strength <= MAX_STRENGTH:
            raise UsageError(f"strength must be from 0 to {MAX_STRENGTH}, not {self.strength}")
        if self.crop and (len(self.crop) != 4 or min(self.crop[:2]) < 0 or min(self.crop[2:]) < 1):
            raise UsageError(f"a crop is X,Y,W,H with W and H at least 1, not {','.join(map(str, self.crop))}")


@dataclass(frozen=True)
class Capture:
    path: Path
    options: Options
    frame: Frame  # With its gains and matrix filled in.
    mosaic: NDArray[np.float32]  # Black 0 and the stated white 1.
    clip: float  # Where the sensor really clips: 1 or less.
    noise: Noise
    defects: int
    picture: Rect  # The part of the mosaic to show.

    @property
    def exposure(self) -> float:
        """The stops that keep the picture's brightness once `clip` is taken for white."""
        return self.frame.exposure + math.log2(self.clip)

    def renderer(self, exposure: float, dtype: type) -> Renderer:
        """For pixels with white at `clip` already scaled to 1."""
        assert self.frame.gains is not None and self.frame.matrix is not None
        return Renderer(self.frame.gains, self.frame.matrix, self.exposure + exposure, dtype)


def read_capture(path: Path, options: Options, index: int | None = None) -> Capture:
    """Read a frame, subtract the dark frame, measure the noise and repair defects."""
    sensor = options.sensor
    frame = read_frame(path, sensor, index)
    picture = _picture(path, frame, options.crop)
    mosaic, clip = normalise(frame.counts, frame.black, frame.white), 1.0
    if not (sensor and sensor.white):
        black = max(frame.black)
        clip = float(
            normalise(np.array([[find_white(frame.counts, black, frame.white)]]), (black,) * 4, frame.white)[0, 0]
        )
    if options.dark_frame:
        np.subtract(mosaic, _dark(path, options.dark_frame, sensor, frame), out=mosaic, where=mosaic < clip)
    noise = Noise(*sensor.noise) if sensor and sensor.noise else estimate_noise(mosaic, frame.noise_hint)
    defects = 0 if options.keep_hot_pixels else repair_defects(mosaic, noise)
    return Capture(path, options, _with_colour(frame, mosaic, sensor), mosaic, clip, noise, defects, picture)


def _picture(path: Path, frame: Frame, crop: tuple[int, int, int, int] | None) -> Rect:
    """A crop is counted in the upright picture, as the user sees it."""
    if not crop:
        return frame.picture
    shown = upright_rect(frame.picture, frame.counts.shape, frame.orientation)
    if not Rect(*crop).fits(upright(frame.counts[frame.picture.slices], frame.orientation).shape):
        raise InputError(f"{path}: the crop {','.join(map(str, crop))} leaves its {shown.width}x{shown.height} picture")
    return stored_rect(Rect(*crop).moved(shown.x, shown.y), frame.counts.shape, frame.orientation)


def _dark(path: Path, dark_path: Path, sensor: "Sensor | None", light: Frame) -> NDArray[np.float32]:
    """The mean of the dark file's frames."""
    sensor = sensor and replace(sensor, frames=None)
    indices, total = frame_indices(dark_path, sensor), np.zeros(light.counts.shape, np.float32)
    for index in indices:
        dark = read_frame(dark_path, sensor, index)
        if (dark.whole, dark.pattern) != (light.whole, light.pattern):
            ours, theirs = (f"{f.whole.width}x{f.whole.height} {f.pattern}" for f in (light, dark))
            raise InputError(f"{path}: is {ours}, but the dark frame {dark_path} is {theirs}")
        total += normalise(dark.counts, dark.black, dark.white)
    total /= len(indices)
    return total


def _with_colour(frame: Frame, mosaic: NDArray[np.float32], sensor: "Sensor | None") -> Frame:
    gains = frame.gains
    if gains is None:
        gains = estimate_gains(mosaic, frame.pattern)
        note = f"white balance estimated from the picture as {gains[0]:.2f},1,{gains[2]:.2f} (--wb sets it)"
        frame = replace(frame, gains=gains, notes=(*frame.notes, note))
    if sensor and sensor.ccm:
        ccm = np.reshape(sensor.ccm, (3, 3))
        return replace(frame, matrix=camera_matrix(ccm / ccm.mean() / 3, gains), colour_tags=Directory())
    if frame.matrix is None:
        note = "no colour matrix is known, so colours will be pale (--matrix or --ccm sets it)"
        return replace(frame, matrix=camera_matrix(np.eye(3), gains), notes=(*frame.notes, note))
    return frame
