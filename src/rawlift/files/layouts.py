"""The layouts that a dump of a given length could have."""

from math import isqrt
from typing import NamedTuple

from rawlift.files.pixel_formats import PixelFormat

_MODES = (
    "640x480 1280x720 1280x800 1280x960 1280x1024 1296x972 1332x990 1456x1088 1536x864 1600x1200 1640x922 1640x1232 "
    "1920x1080 1920x1200 1920x1280 1936x1096 1936x1100 2028x1080 2028x1520 2048x1536 2304x1296 2448x2048 2560x1440 "
    "2592x1536 2592x1944 2688x1520 3264x2448 3280x2464 3840x2160 3856x2180 4000x3000 4032x3024 4056x3040 4096x2160 "
    "4096x3072 4208x3120 4608x2592 4656x3496 5472x3648 6000x4000 9152x6944"
)
_ASPECTS = ((4, 3), (3, 2), (16, 9), (16, 10), (5, 4), (1, 1))
_FORMATS = [PixelFormat("RGGB", *kind) for kind in ((16, False), (10, True), (12, True), (14, True), (8, False))]
_ALIGNMENTS = (1, 16, 32, 64, 128, 256)
_SHOWN = 12


class Layout(NamedTuple):
    width: int
    height: int
    pixel_format: str
    stride: int
    frames: int

    def __str__(self) -> str:
        flags = f"--size {self.width}x{self.height} --pixel-format {self.pixel_format}"
        if self.stride != PixelFormat.parse(self.pixel_format).row_bytes(self.width):
            flags += f" --stride {self.stride}"
        return flags + (f" ({self.frames} frames)" if self.frames > 1 else "")


def fitting_layouts(length: int) -> list[Layout]:
    """Common sensor modes and aspect ratios that fill `length` bytes exactly, the likeliest first."""
    modes = [(int(width), int(height)) for width, height in (mode.split("x") for mode in _MODES.split())]
    ranked: dict[Layout, tuple[bool, ...]] = {}
    for form in _FORMATS:
        pixels, size = form.group
        guesses = []
        for across, down in _ASPECTS:
            tallest = isqrt(length * pixels * down // (size * across))
            guesses += [(h * across // down, h) for h in range(tallest, max(tallest - 32, 63), -1) if h % down == 0]
        for width, height in modes + guesses:
            for alignment in _ALIGNMENTS[: 6 if (width, height) in modes else 4]:
                stride = -(-form.row_bytes(width) // alignment) * alignment
                frames, rest = divmod(length, stride * height)
                if frames and not rest and width % 2 == height % 2 == 0:
                    rank = frames > 1, (width, height) not in modes, alignment > 1
                    ranked.setdefault(Layout(width, height, form.name, stride, frames), rank)
    return sorted(ranked, key=lambda layout: (ranked[layout], layout.frames))[:_SHOWN]
