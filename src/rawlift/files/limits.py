"""The largest input that rawlift accepts."""

from rawlift.errors import InputError
from rawlift.sensor.bayer import MAX_PIXELS


def check_size(width: int, height: int) -> None:
    """Refuse a size that a header claims, before anything is allocated for it."""
    if width * height > MAX_PIXELS:
        raise InputError(f"{width}x{height} pixels is over the limit of {MAX_PIXELS // 10**6} megapixels")
