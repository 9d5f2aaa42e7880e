"""Writing DNG files: a linear one tile by tile, or a Bayer one whole."""

import io
from collections.abc import Iterable
from typing import BinaryIO

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from rawlift.files import lossless_jpeg
from rawlift.files.dng_input import CFA, D65, LINEAR_RAW
from rawlift.files.frame import Frame
from rawlift.files.opcodes import pack_opcodes
from rawlift.files.tiff import (
    ASCII,
    BYTE,
    DOUBLE,
    LONG,
    RATIONAL,
    SHORT,
    SRATIONAL,
    UNDEFINED,
    Code,
    Tag,
    finish_tiff,
    image_tags,
    start_tiff,
    write_directory,
    write_strip,
)
from rawlift.sensor.colour import Renderer, quantise
from rawlift.sensor.geometry import Rect

TILE = 256
_PREVIEW_SIDE = 1600
_JPEG, _YCBCR = 7, 6


class LinearDng:
    """A demosaiced DNG of a frame. `encode` takes its tiles, from any thread, and `write` stores what it returned."""

    def __init__(self, frame: Frame, width: int, height: int, picture: Rect, render: Renderer) -> None:
        self._frame, self._width, self._height, self._picture, self._render = frame, width, height, picture, render
        self._shrink = next(2**n for n in range(9) if max(width, height) <= _PREVIEW_SIDE * 2**n or n == 8)
        self._tile_width = min(TILE, width)  # LibRaw scrambles a picture that is narrower than its tiles.
        self._grid = -(-height // TILE), -(-width // TILE)
        self._preview = np.zeros((*(tiles * TILE // self._shrink for tiles in self._grid), 3), np.uint8)

    def encode(self, y: int, x: int, pixels: NDArray[np.float32]) -> tuple[int, int, bytes]:
        """Compress the 3 x H x W tile whose corner is at multiples of TILE."""
        if pixels.shape[1:] != (TILE, TILE):
            pixels = np.pad(pixels, [(0, 0), (0, TILE - pixels.shape[1]), (0, TILE - pixels.shape[2])], mode="edge")
        small, side = pixels, TILE // self._shrink
        while small.shape[1] > side:
            small = small[:, ::2] + small[:, 1::2]
        while small.shape[2] > side:
            small = small[..., ::2] + small[..., 1::2]
        place = Rect(x // self._shrink, y // self._shrink, side, side)
        self._preview[place.slices] = self._render(small / np.float32(self._shrink**2)).transpose(1, 2, 0)
        return y, x, lossless_jpeg.encode(quantise(pixels[..., : self._tile_width]))

    def write(self, file: BinaryIO, tiles: Iterable[tuple[int, int, bytes]]) -> None:
        start_tiff(file)
        offsets, sizes = np.zeros((2, *self._grid), np.int64)
        for y, x, data in tiles:
            offsets[y // TILE, x // TILE], sizes[y // TILE, x // TILE] = file.tell(), len(data)
            file.write(data)
        raw = image_tags(self._width, self._height, 3, 16, LINEAR_RAW, _JPEG) | self._frame.image_tags
        raw |= {
            Code.TileWidth: Tag.of(LONG, self._tile_width),
            Code.TileLength: Tag.of(LONG, TILE),
            Code.TileOffsets: Tag.of(LONG, offsets),
            Code.TileByteCounts: Tag.of(LONG, sizes),
            Code.BlackLevel: Tag.of(SHORT, [0] * 3),
            Code.WhiteLevel: Tag.of(SHORT, [65535] * 3),
            Code.DefaultCropOrigin: Tag.of(LONG, self._picture[:2]),
            Code.DefaultCropSize: Tag.of(LONG, self._picture[2:]),
            Code.NoiseReductionApplied: Tag.of(RATIONAL, 1),
        }
        if self._frame.opcodes:
            raw[Code.OpcodeList3] = Tag.of(UNDEFINED, pack_opcodes(self._frame.opcodes))
        child = {Code.SubIFDs: write_directory(file, raw)}
        finish_tiff(file, self._write_preview(file) | child | _camera_tags(file, self._frame))

    def _write_preview(self, file: BinaryIO) -> dict[int, Tag]:
        x, y, width, height = (value // self._shrink for value in self._picture)
        image, jpeg = Image.fromarray(self._preview[y : y + max(height, 1), x : x + max(width, 1)]), io.BytesIO()
        image.save(jpeg, "JPEG", quality=90, subsampling=0)
        return {
            **image_tags(*image.size, 3, 8, _YCBCR, _JPEG),
            **write_strip(file, jpeg.getvalue(), image.height),
            Code.NewSubfileType: Tag.of(LONG, 1),
            Code.YCbCrSubSampling: Tag.of(SHORT, [1, 1]),
            Code.PreviewColorSpace: Tag.of(LONG, 2),  # sRGB
        }


def write_mosaic_dng(file: BinaryIO, frame: Frame) -> None:
    """An uncompressed Bayer DNG of a frame whose counts fit 16 bits."""
    height, width = frame.counts.shape
    start_tiff(file)
    tags = image_tags(width, height, 1, 16, CFA, 1) | write_strip(file, frame.counts.astype("<u2").tobytes(), height)
    tags |= {
        Code.CFARepeatPatternDim: Tag.of(SHORT, [2, 2]),
        Code.CFAPattern: Tag.of(BYTE, ["RGB".index(letter) for letter in frame.pattern]),
        Code.BlackLevelRepeatDim: Tag.of(SHORT, [2, 2]),
        Code.BlackLevel: Tag.of(RATIONAL, frame.black),
        Code.WhiteLevel: Tag.of(LONG, frame.white),
    }
    if frame.noise_hint:
        tags[Code.NoiseProfile] = Tag.of(DOUBLE, frame.noise_hint)
    finish_tiff(file, tags | _camera_tags(file, frame))


def _camera_tags(file: BinaryIO, frame: Frame) -> dict[int, Tag]:
    """Metadata and colour for the first directory. The source's own colour tags win."""
    assert frame.matrix is not None and frame.gains is not None
    oldest = max([0x01010000, *(min(opcode.version, 0x01030000) for opcode in frame.opcodes)])
    tags = frame.metadata.write(file, frame.orientation) | {
        Code.DNGVersion: Tag.of(BYTE, [1, 4, 0, 0]),
        Code.DNGBackwardVersion: Tag.of(BYTE, oldest.to_bytes(4)),
        Code.UniqueCameraModel: Tag.of(ASCII, frame.metadata.camera or "Unknown camera"),
        Code.ColorMatrix1: Tag.of(SRATIONAL, frame.matrix),
        Code.CalibrationIlluminant1: Tag.of(SHORT, D65),
        Code.BaselineExposure: Tag.of(SRATIONAL, frame.exposure),
    }
    tags |= frame.colour_tags
    if Code.AsShotWhiteXY not in tags:
        tags[Code.AsShotNeutral] = Tag.of(RATIONAL, 1 / np.array(frame.gains))
    # LibRaw and darktable refuse a file with no make and model.
    return {Code.Make: Tag.of(ASCII, "Unknown"), Code.Model: Tag.of(ASCII, "camera")} | tags
