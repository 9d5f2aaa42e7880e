"""Lossless JPEG (ITU-T T.81, annex H) for the tiles of a DNG: 16 bits, three components, predictor 1.

libjpeg-turbo's encoder takes as long over a picture as the fast network does, so this one is compiled by Numba.
"""

import struct
from contextlib import suppress

import numba
import numpy as np
from numpy.typing import NDArray

# The code lengths that the 17 classes of difference get, the commonest first.
_LENGTHS = np.array([2, 2, 3, 3, 3, *range(4, 16)])
_CODES = np.array([sum(2 ** (length - _LENGTHS[:rank])) for rank, length in enumerate(_LENGTHS)], np.int64)
_LENGTH_COUNTS = bytes(np.bincount(_LENGTHS, minlength=17)[1:].tolist())
_CLASSES = np.frexp(np.arange(32769))[1].astype(np.uint8)  # The bit length of each magnitude.


def encode(pixels: NDArray[np.uint16]) -> bytes:
    """Compress a 3 x H x W array. It releases the GIL."""
    _, height, width = pixels.shape
    differences = np.empty(pixels.shape, np.uint16)
    np.subtract(pixels[..., 1:], pixels[..., :-1], out=differences[..., 1:])
    np.subtract(pixels[:, 1:, 0], pixels[:, :-1, 0], out=differences[:, 1:, 0])
    differences[:, 0, 0] = pixels[:, 0, 0] ^ 0x8000
    signed = differences.view(np.int16).reshape(3, -1)

    frequency = np.bincount(_CLASSES[np.abs(signed[:, ::29].astype(np.intp))].ravel(), minlength=17)
    classes = np.argsort(-frequency, kind="stable")
    ranks = np.argsort(classes)
    words = np.empty(signed.size + 2, np.uint32)
    size = _pack(signed, _CLASSES, _CODES[ranks], _LENGTHS[ranks], words)
    scan = words[: size // 4 + 1].astype(">u4").tobytes()[:size]
    return b"".join(
        [
            b"\xff\xd8",
            struct.pack(">HHBHHB9B", 0xFFC3, 17, 16, height, width, 3, 0, 0x11, 0, 1, 0x11, 0, 2, 0x11, 0),
            struct.pack(">HHB16s17B", 0xFFC4, 36, 0, _LENGTH_COUNTS, *classes),
            struct.pack(">HHB9B", 0xFFDA, 12, 3, 0, 0, 1, 0, 2, 0, 1, 0, 0),
            scan.replace(b"\xff", b"\xff\0"),
            b"\xff\xd9",
        ]
    )


@numba.njit(nogil=True)
def _pack(
    differences: NDArray[np.int16],
    classes: NDArray[np.uint8],
    codes: NDArray[np.int64],
    lengths: NDArray[np.int64],
    words: NDArray[np.uint32],
) -> int:
    """Write each difference as its class's code and its low bits, 32 bits to a word. Returns the number of bytes."""
    bits = held = full = 0
    for pixel in range(differences.shape[1]):
        for channel in range(3):
            difference = np.int64(differences[channel, pixel])
            kind = classes[np.uint64(abs(difference))]
            extra = np.int64(kind) & 15  # Class 16 has one member, so it takes no more bits.
            value = codes[kind] << extra | (difference + (difference >> 63)) & ((1 << extra) - 1)
            length = lengths[kind] + extra
            bits = bits << length | value
            held += length
            words[np.uint64(full)] = bits >> (held & 31)  # Stored every time, and kept only once the word is full.
            full += held >> 5
            held &= 31
    words[full] = (bits + 1 << 32 - held) - 1  # Padded with ones.
    return 4 * full + (held + 7) // 8


with suppress(RuntimeError):  # No folder can be written to: compile on each run.
    _pack.enable_caching()
