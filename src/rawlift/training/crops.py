"""Random crops of a set of photos."""

import logging
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from rawlift.errors import InputError
from rawlift.files.datasets import Photo
from rawlift.training.recipe import Data
from rawlift.training.synthetic import draw_picture


def _corner(pixels: NDArray[Any], side: int, random: Generator) -> list[int]:
    return [int(random.random() * (size - side + 1)) for size in pixels.shape[:2]]


class Crops:
    """Flipped and turned squares, from the photos and from pictures drawn over them."""

    def __init__(self, photos: Sequence[Photo], data: Data, scale: int, seed: int) -> None:
        self.data, self.scale, self.side = data, scale, data.crop * scale
        self.photos = [photo for photo in photos if min(photo.pixels.shape[:2]) >= self.side]
        self.photos = [photo for photo in self.photos if photo.small is None or min(photo.small.shape[:2]) >= data.crop]
        size = f"{self.side}x{self.side} pixels"
        if not self.photos:
            raise InputError(f"{data.photos}: holds no photo of at least {size}")
        if left_out := len(photos) - len(self.photos):
            logging.getLogger("rawlift").warning("%s: left out %d photos under %s", data.photos, left_out, size)
        self.linear, self.paired = photos[0].linear, photos[0].small is not None
        if any(photo.linear != self.linear for photo in photos):
            raise InputError(f"{data.photos}: mixes camera-linear and sRGB photos")
        self.drawn, random = [], np.random.default_rng(seed)
        for photo in self.photos[:1024] if data.synthetic and not self.linear and not self.paired else ():
            side = min(self.side + 32, *photo.pixels.shape[:2])
            y, x = _corner(photo.pixels, side, random)
            self.drawn.append(Photo("drawn", draw_picture(photo.pixels[y : y + side, x : x + side], scale, random)))

    def take(self, count: int, random: Generator) -> list[NDArray[Any]]:
        """(count, 3, side, side), and then the same of the ready-made reductions if there are some."""
        sides = [self.side, self.data.crop][: 1 + self.paired]
        crops = [np.empty((count, 3, side, side), self.photos[0].pixels.dtype) for side in sides]
        for i, (kind, choice, *turns) in enumerate(random.random((count, 5)).tolist()):
            pool = self.drawn if self.drawn and kind < self.data.synthetic else self.photos
            photo = pool[int(choice * len(pool))]
            sources = [pixels for pixels in (photo.pixels, photo.small) if pixels is not None]
            corner = _corner(sources[-1], sides[-1], random)
            down, across, straight = (1 if turn < 0.5 else -1 for turn in turns)
            for crop, pixels, side in zip(crops, sources, sides, strict=True):
                y, x = (start * side // sides[-1] for start in corner)
                square = pixels[y : y + side, x : x + side][::down, ::across]
                crop[i] = square.transpose(2, *(0, 1)[:: straight if self.data.turns else 1])
        return crops
