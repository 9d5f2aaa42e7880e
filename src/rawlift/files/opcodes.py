"""A DNG's opcode lists (chapter 7 of the specification). They are big-endian in every file."""

import struct
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rawlift.errors import InputError
from rawlift.sensor.bayer import SITES
from rawlift.sensor.geometry import Rect
from rawlift.sensor.shading import GainMap

GAIN_MAP = 9
BAD_PIXELS = {4, 5}
# WarpRectilinear, WarpFisheye, FixVignetteRadial and WarpRectilinear2 work in fractions of the picture's size.
LENS = {1, 2, 3, 14}
_MAX_OPCODES = 256
_GAIN_MAP_HEAD = struct.Struct(">4i6I4dI")


class Opcode(NamedTuple):
    code: int
    version: int
    flags: int
    data: bytes


def read_opcodes(data: bytes) -> list[Opcode]:
    opcodes, start = [], 4
    count = int.from_bytes(data[:4])
    for _ in range(min(count, _MAX_OPCODES)):
        code, version, flags, size = struct.unpack(">4I", data[start : start + 16].ljust(16))
        start += 16 + size
        opcodes.append(Opcode(code, version, flags, data[start - size : start]))
    if count > _MAX_OPCODES or (count and start > len(data)):
        raise InputError("its list of corrections (OpcodeList) is damaged")
    return opcodes


def pack_opcodes(opcodes: Sequence[Opcode]) -> bytes:
    packed = (struct.pack(">4I", *opcode[:3], len(opcode.data)) + opcode.data for opcode in opcodes)
    return len(opcodes).to_bytes(4) + b"".join(packed)


def gain_maps(opcode: Opcode, pattern: str, whole: Rect, demosaiced: bool) -> list[GainMap]:
    """A GainMap opcode, for the mosaic (list 2) or for its three colours (list 3)."""
    head = _GAIN_MAP_HEAD.unpack(opcode.data[: _GAIN_MAP_HEAD.size].ljust(_GAIN_MAP_HEAD.size))
    top, left, bottom, right, first, planes, row_pitch, column_pitch, rows, columns = head[:10]
    depth, body = head[14], opcode.data[_GAIN_MAP_HEAD.size :]
    damaged = InputError("its lens shading table (GainMap) is damaged")
    if not (body and len(body) == 4 * rows * columns * depth and row_pitch and column_pitch):
        raise damaged
    gains = np.frombuffer(body, ">f4").reshape(rows, columns, depth).astype(np.float32)
    spacing, origin = (head[10] if rows > 1 else 1.0, head[11] if columns > 1 else 1.0), head[12:14]
    if not (
        np.all((gains >= 0) & (gains < 1e3)) and all(1e-9 < s < 1e9 for s in spacing) and np.isfinite(origin).all()
    ):
        raise damaged

    # The area names its first and last pixel of one site, and the gain is wanted for their whole cells.
    x, y = left - left % 2, top - top % 2
    area = Rect(x, y, right + 1 - x, bottom + 1 - y) if bottom > top and right > left else whole
    if not demosaiced:
        sites = [i for i, (r, c) in enumerate(SITES) if (r - top) % row_pitch == 0 == (c - left) % column_pitch]
        return [GainMap(gains[..., 0], origin, spacing, area, tuple(sites))]
    return [
        GainMap(
            gains[..., min(plane, depth - 1)],
            origin,
            spacing,
            area,
            tuple(site for site, letter in enumerate(pattern) if letter == "RGB"[plane]),
        )
        for plane in range(first, min(first + planes, 3))
    ]
