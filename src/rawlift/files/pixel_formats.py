"""The pixel formats of sensor dumps, by their libcamera and V4L2 names."""

import re
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

_NAME = re.compile(r"(?:V4L2_PIX_FMT_|MEDIA_BUS_FMT_)?S?(RGGB|BGGR|GRBG|GBRG)(8|10|12|14|16)(?:(P|_CSI2P)|_1X\d+)?")
# V4L2's four-character codes, in the order BGGR, GBRG, GRBG, RGGB. Its 8-bit GBRG, GRBG and RGGB are left out:
# people who type those mean the pattern, at any depth.
_FOURCC = {
    code: f"S{pattern}{depth}"
    for depth, codes in {
        "8": "BA81",
        "10": "BG10 GB10 BA10 RG10",
        "12": "BG12 GB12 BA12 RG12",
        "14": "BG14 GB14 GR14 RG14",
        "16": "BYR2 GB16 GR16 RG16",
        "10P": "pBAA pGAA pgAA pRAA",
        "12P": "pBCC pGCC pgCC pRCC",
        "14P": "pBEE pGEE pgEE pREE",
    }.items()
    for pattern, code in zip(("BGGR", "GBRG", "GRBG", "RGGB"), codes.split(), strict=False)
}


class PixelFormat(NamedTuple):
    pattern: str
    bits: int
    packed: bool  # MIPI CSI-2. Otherwise a byte, or a 16-bit word, for each pixel.

    @classmethod
    def parse(cls, name: str) -> "PixelFormat":
        """From a name such as SRGGB10_CSI2P, SBGGR12P or RG10, in any case."""
        alike = [full for code, full in _FOURCC.items() if code.upper() == name.upper()]
        if len(alike) > 1 and name not in _FOURCC:
            raise ValueError(f"in this V4L2 code the case tells the pattern; write {' or '.join(alike)}")
        match = _NAME.fullmatch(_FOURCC.get(name, alike[0] if alike else name.upper()))
        if not match or (match[3] and match[2] in ("8", "16")):
            raise ValueError("expected a pattern and a depth, such as SRGGB8, SBGGR12 or SRGGB10_CSI2P")
        return cls(match[1], int(match[2]), bool(match[3]))

    @property
    def name(self) -> str:
        return f"S{self.pattern}{self.bits}{'_CSI2P' if self.packed else ''}"

    @property
    def group(self) -> tuple[int, int]:
        """The fewest pixels that fill whole bytes, and those bytes."""
        if not self.packed:
            return 1, 1 if self.bits == 8 else 2
        return (2, 3) if self.bits == 12 else (4, self.bits // 2)

    def row_bytes(self, width: int) -> int:
        pixels, size = self.group
        return -(-width // pixels) * size

    def unpack(self, rows: NDArray[np.uint8], width: int, big_endian: bool = False) -> NDArray[np.uint16]:
        """Rows of bytes, which may end in padding, as rows of pixels."""
        rows = np.ascontiguousarray(rows[:, : self.row_bytes(width)])
        pixels, size = self.group
        if not self.packed:
            return rows.view(f"{'>' if big_endian else '<'}u{size}").astype(np.uint16)
        # A group holds each pixel's top 8 bits, then all their low bits, the first pixel's least significant.
        groups, spare = rows.reshape(len(rows), -1, size), self.bits - 8
        low = sum(groups[..., byte].astype(np.uint32) << 8 * (byte - pixels) for byte in range(pixels, size))
        counts = np.left_shift(groups[..., :pixels], spare, dtype=np.uint16)
        for index in range(pixels):
            counts[..., index] |= np.asarray(low >> spare * index & (1 << spare) - 1, np.uint16)
        return counts.reshape(len(rows), -1)[:, :width]
