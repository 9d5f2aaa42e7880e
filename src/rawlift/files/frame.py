"""What rawlift knows of one exposure, whatever kind of file it came from."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rawlift.files.metadata import Metadata
from rawlift.files.opcodes import Opcode
from rawlift.files.tiff import Directory
from rawlift.sensor.colour import Gains
from rawlift.sensor.geometry import Rect
from rawlift.sensor.noise import Noise
from rawlift.sensor.shading import GainMap


@dataclass(frozen=True)
class Frame:
    counts: NDArray[Any]  # The mosaic as stored, without masked margins.
    pattern: str
    black: tuple[float, ...]  # For each site, in the order of the pattern's letters.
    white: float
    gains: Gains | None = None  # White balance, green 1.
    matrix: NDArray[np.float64] | None = None  # XYZ to camera, in daylight.
    orientation: int = 1
    default_crop: Rect | None = None  # The part that the camera calls the picture.
    exposure: float = 0.0  # BaselineExposure, in stops.
    noise_hint: Noise | None = None
    gain_maps: tuple[GainMap, ...] = ()
    opcodes: tuple[Opcode, ...] = ()  # Corrections that are left to the editor.
    colour_tags: Directory = field(default_factory=Directory)  # A DNG's matrices and profile, to be copied.
    image_tags: Directory = field(default_factory=Directory)  # The same, for tags that belong beside the pixels.
    metadata: Metadata = field(default_factory=Metadata)
    notes: tuple[str, ...] = ()  # What the user should be told about it.

    @property
    def whole(self) -> Rect:
        return Rect(0, 0, self.counts.shape[1], self.counts.shape[0])

    @property
    def picture(self) -> Rect:
        return self.default_crop or self.whole
