"""Drawn pictures with what few photos hold: gratings, grids in perspective, thin lines and small text."""

import string

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

from rawlift.files.datasets import Photo

_FINE = 3  # Drawn this much larger and then reduced, so that edges are smooth as a lens makes them.


def _colour(random: Generator) -> tuple[int, ...]:
    tint = random.normal(0, random.choice([5, 15, 60]), 3)
    return tuple(int(value) for value in (random.uniform(0, 255) + tint).clip(0, 255))


def _stripes(side: int, scale: int, angle: float, random: Generator) -> Image.Image:
    y, x = np.ogrid[:side, :side]
    y, x = y.astype(np.float32), x.astype(np.float32)
    lean, tilt = map(float, random.uniform(-0.25, 0.25, 2) / side)
    period = _FINE * float(np.exp(random.uniform(np.log(2 + scale), np.log(40 * scale))))
    phase = (x * float(np.cos(angle)) + y * float(np.sin(angle))) / (period * (1 + lean * x + tilt * y))
    if random.random() < 0.15:
        return Image.fromarray((127.5 + 127 * np.sin(2 * np.pi * phase)).astype(np.uint8))
    return Image.fromarray(phase - np.floor(phase) < random.uniform(0.1, 0.6)).convert("L")


def _marks(side: int, scale: int, random: Generator) -> Image.Image:
    mask = Image.new("L", (side, side))
    draw = ImageDraw.Draw(mask)
    if random.random() < 0.5:
        for _ in range(random.integers(4, 30)):
            draw.line(random.uniform(-side / 4, side * 1.25, 4).tolist(), 255, int(random.integers(2, 6 * _FINE)))
        return mask
    size = int(_FINE * random.uniform(7 + 2 * scale, 24 * scale))
    font, letters = ImageFont.load_default(size), list(string.ascii_letters + string.digits + " " * 10)
    for y in range(0, side, size * 5 // 4):
        text = "".join(random.choice(letters, 2 * side // size))
        draw.text((0, y), text, 255, font)
    return mask.rotate(random.normal(0, 10), Image.Resampling.BILINEAR)


def draw_picture(background: NDArray[np.uint8], scale: int, random: Generator) -> NDArray[np.uint8]:
    """A few patterns over a square of a photo, which lends them its light and texture."""
    side = len(background) * _FINE
    picture = Image.fromarray(background)
    picture = Image.blend(picture, Image.new("RGB", picture.size, _colour(random)), random.uniform(0, 1))
    angle = random.normal(0, 0.1) if random.random() < 0.5 else random.uniform(0, np.pi)
    for _ in range(random.integers(1, 4)):
        mask = _marks(side, scale, random) if random.random() < 0.25 else _stripes(side, scale, angle, random)
        if random.random() < 0.4:
            corners = random.uniform(-side / 2, side * 1.5, 6).tolist()
            ImageDraw.Draw(mask).polygon(corners, 0)
        mask = mask.resize(
            picture.size, Image.Resampling(random.choice([Image.Resampling.BICUBIC, Image.Resampling.LANCZOS]))
        )
        paint = Image.blend(picture, Image.new("RGB", picture.size, _colour(random)), random.uniform(0.3, 1))
        picture = Image.composite(paint, picture, mask)
        angle += random.normal(np.pi / 2, 0.3)
    return np.asarray(picture)


def made_photos(side: int, seed: int, count: int = 32) -> list[Photo]:
    """Stand-ins for photos: discs of all sizes that hide one another, as things in a scene do, under uneven light."""
    random, photos, fine = np.random.default_rng(seed), [], 2 * side
    for _ in range(count):
        picture, usual, contrast = Image.new("RGB", (fine, fine)), np.array(_colour(random)), random.uniform(0.1, 0.8)
        draw = ImageDraw.Draw(picture)
        for radius in np.sort(random.uniform(1.5, 8) / np.sqrt(random.uniform(1e-5, 1, fine * fine // 60)))[::-1]:
            colour = (usual + contrast * (random.normal(0, 70) + random.normal(0, 15, 3))).clip(0, 255)
            draw.circle(random.uniform(0, fine, 2).tolist(), float(radius), tuple(colour.astype(int).tolist()))
        light = Image.fromarray(random.uniform(0.3, 1.3, (3, 3)).astype(np.float32)).resize((side, side))
        pixels = np.asarray(picture.resize((side, side))) * np.asarray(light)[..., None]
        photos.append(Photo("made", pixels.clip(0, 255).astype(np.uint8)))
    return photos
