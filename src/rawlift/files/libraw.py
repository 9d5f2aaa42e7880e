"""Decoding through LibRaw, and the words for what it or rawlift cannot handle."""

import io
from collections.abc import Iterator
from contextlib import contextmanager

import rawpy

from rawlift.errors import InputError
from rawlift.files.limits import check_size

MIN_SIDE = 22  # LibRaw refuses anything smaller.
DEMOSAICED = "is already demosaiced (a linear DNG or small RAW); rawlift needs the original Bayer RAW"
MONOCHROME = "is from a monochrome sensor; rawlift handles Bayer sensors only"
DAMAGED = "its sensor data is damaged or cut short"


class NotRawError(InputError):
    """Nothing in the file says that it is a camera's RAW."""


def not_bayer(cell: tuple[int, ...]) -> InputError:
    """The error for a colour filter that repeats with this shape."""
    names: dict[tuple[int, ...], str] = {(6, 6): "an X-Trans sensor", (4, 4): "a quad-Bayer sensor"}
    return InputError(
        f"is from {names.get(cell, 'a sensor with an unusual colour filter')}; rawlift handles Bayer only"
    )


@contextmanager
def decoded(data: bytes) -> Iterator[rawpy.RawPy]:
    """LibRaw with the file unpacked. Its arrays die with the block."""
    with rawpy.RawPy() as raw:
        try:
            # LibRaw takes a file with no header for any camera whose files have that length. One more byte stops it.
            raw.open_buffer(io.BytesIO(data + b"\0"))
        except rawpy.LibRawTooBigError as error:
            raise InputError("claims a size over the limit of 400 megapixels") from error
        except (rawpy.LibRawError, OSError) as error:
            raise NotRawError("is not a camera RAW file that LibRaw knows") from error
        check_size(raw.sizes.raw_width, raw.sizes.raw_height)
        try:
            raw.unpack()
        except (rawpy.LibRawFileUnsupportedError, rawpy.LibRawNotImplementedError) as error:
            raise InputError("uses a compression that LibRaw cannot decode") from error
        except (rawpy.LibRawError, OSError) as error:
            raise InputError(DAMAGED) from error
        yield raw
