"""Random crops of a folder of photos."""

import logging
import math
from pathlib import Path

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from rawlift.errors import InputError
from rawlift.files.pictures import find_photos, read_photo
from rawlift.training.synthetic import draw_picture

_log = logging.getLogger(__name__)
_KEPT_PIXELS = 2**30


def _cut(photo: NDArray[np.uint8], side: int, random: Generator) -> NDArray[np.uint8]:
    y, x = (int(random.random() * (max(size - side, 0) + 1)) for size in photo.shape[:2])
    return photo[y : y + side, x : x + side]


def load_photos(folder: Path, side: int, random: Generator) -> list[NDArray[np.uint8]]:
    """Every photo at 8 bits. Where they would not fit 3 GB together, a random square of each."""
    paths, photos = find_photos(folder), []
    for path in paths:
        photo = read_photo(path)
        if min(photo.shape[:2]) >= side:
            share = _KEPT_PIXELS // len(paths)
            photo = photo if photo.size <= 3 * share else _cut(photo, max(math.isqrt(share), side), random)
            photos.append((photo >> 8 * (photo.itemsize - 1)).astype(np.uint8))
    if not photos:
        raise InputError(f"{folder}: holds no photo of at least {side}x{side} pixels")
    if len(photos) < len(paths):
        _log.warning("%s: left out %d photos under %dx%d pixels", folder, len(paths) - len(photos), side, side)
    return photos


class Crops:
    """Squares in all eight orientations, from the photos and from pictures drawn over them."""

    def __init__(self, folder: Path, crop: int, scale: int, synthetic: float, seed: int) -> None:
        random = np.random.default_rng(seed)
        self.side, self.synthetic = crop * scale, synthetic
        self.photos = load_photos(folder, self.side, random)
        self.drawn = []
        for photo in self.photos if synthetic else ():
            background = _cut(photo, min(self.side + 32, *photo.shape[:2]), random)
            self.drawn.append(draw_picture(background, scale, random))
            if len(self.drawn) == 1024:
                break

    def take(self, count: int, random: Generator) -> NDArray[np.uint8]:
        """(count, 3, side, side)."""
        crops = np.empty((count, 3, self.side, self.side), np.uint8)
        for crop, (kind, choice, *turns) in zip(crops, random.random((count, 5)).tolist(), strict=True):
            pool = self.drawn if kind < self.synthetic else self.photos
            square = _cut(pool[int(choice * len(pool))], self.side, random)
            down, across, straight = (1 if turn < 0.5 else -1 for turn in turns)
            crop[:] = square[::down, ::across].transpose(2, *(0, 1)[::straight])
        return crops
