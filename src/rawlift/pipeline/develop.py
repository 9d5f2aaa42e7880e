"""Developing one RAW file: the network's tiles, finished and streamed into a picture."""

import logging
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

import numpy as np
from numpy.typing import NDArray

from rawlift.errors import ModelError, UsageError
from rawlift.files import rendered
from rawlift.files.atomic import atomic_write
from rawlift.files.dng import TILE, LinearDng
from rawlift.files.metadata import Metadata
from rawlift.files.opcodes import LENS
from rawlift.files.sensors import Sensor
from rawlift.files.tiff import Code
from rawlift.models.network import RawNetwork
from rawlift.models.store import Model, resolve_raw
from rawlift.pipeline.capture import Capture, Options, read_capture
from rawlift.pipeline.outputs import Output, format_of
from rawlift.pipeline.restore import restore_tiles
from rawlift.pipeline.tiling import Tile, joined
from rawlift.sensor.bayer import upright_pattern
from rawlift.sensor.colour import quantise
from rawlift.sensor.geometry import Rect, stored_rect, upright, upright_rect
from rawlift.sensor.levels import blown_from
from rawlift.sensor.noise import Noise
from rawlift.sensor.shading import shading

T = TypeVar("T")
Planes = NDArray[np.float32]  # 3 x H x W
Progress = Callable[[float], None]


def develop(
    path: str | Path,
    scale: int | None = None,
    model: Model = "fast",
    *,
    strength: float = 1.0,
    noise: tuple[float, float] | None = None,
    crop: tuple[int, int, int, int] | None = None,
    dark_frame: str | Path | None = None,
    keep_hot_pixels: bool = False,
    sensor: str | Path | None = None,
    device: str | None = None,
    threads: int | None = None,
    **layout: Any,
) -> "Developed":
    """Read a RAW file or a dump and measure it. The network runs when the result is saved or turned into an array.

    `strength` scales the noise that the network is told of, and `noise` is (shot, read) in place of the measured
    one. `crop` is x, y, width, height in the upright picture at x1. `sensor` is a TOML file that describes a dump,
    and its keys (`size`, `pixel_format`, `black`, `frames`...) can be given here too. Of a dump that holds several
    frames, the first that `frames` names is taken.
    """
    options = Options(
        Sensor.load(sensor, noise=noise, **layout),
        strength,
        crop,
        Path(dark_frame) if dark_frame else None,
        keep_hot_pixels,
    )
    capture = read_capture(Path(path), options)
    for note in capture.frame.notes:
        logging.getLogger("rawlift").warning("%s: %s", path, note)
    return Developed(capture, resolve_raw(model, scale), device, threads)


@dataclass(frozen=True)
class Developed:
    """A measured frame and the model that will restore it. Each method runs the network anew."""

    capture: Capture
    model: RawNetwork
    device: str | None = None
    threads: int | None = None

    @property
    def noise(self) -> Noise:
        """The noise of the source, measured or given."""
        return self.capture.noise

    @property
    def size(self) -> tuple[int, int]:
        """The width and height of the upright result."""
        capture = self.capture
        return upright_rect(capture.picture, capture.mosaic.shape, capture.frame.orientation).times(self.model.scale)[
            2:
        ]

    def linear(self) -> NDArray[np.float32]:
        """H x W x 3 in the camera's own RGB, upright: black 0, white 1, unclipped, with no white balance."""
        return np.concatenate(list(self._bands(lambda planes: planes)))

    def srgb(self, exposure: float = 0.0, progress: Progress | None = None) -> NDArray[np.uint8]:
        """H x W x 3, rendered as a JPEG would be."""
        return np.concatenate(list(self._bands(self._rendering(Output(exposure=exposure), np.uint8), progress)))

    def save(
        self,
        path: str | Path,
        *,
        overwrite: bool = False,
        linear: bool = False,
        exposure: float = 0.0,
        strip_location: bool = False,
    ) -> None:
        """Write a DNG, TIFF, PNG or JPEG, as the extension says, whole or not at all.

        `linear` makes a TIFF or PNG hold the camera's own RGB. `exposure` brightens the picture, in stops.
        """
        self.write(Path(path), Output(format_of(Path(path)), overwrite, linear, exposure, strip_location))

    def write(self, path: Path, output: Output, progress: Progress | None = None) -> None:
        """`save`, for a batch."""
        capture = self.capture
        if path.exists() and any(
            s and s.exists() and path.samefile(s) for s in (capture.path, capture.options.dark_frame)
        ):
            raise UsageError(f"{path}: is a source, and sources are never written to")
        width, height = self.size
        rendered.check_fits(path, output.format, width, height, 6)
        metadata = capture.frame.metadata.without_location() if output.strip_location else capture.frame.metadata
        with atomic_write(path, overwrite=output.overwrite) as file:
            if output.format == "dng":
                self._write_dng(file, output, metadata, progress)
            else:
                finish = (
                    quantise
                    if output.linear
                    else self._rendering(output, np.uint8 if output.format == "jpg" else np.uint16)
                )
                metadata = metadata.rendered(srgb=not output.linear).resized(width, height, self.model.scale)
                look = rendered.LINEAR if output.linear else rendered.Look(rendered.srgb_profile())
                rendered.WRITERS[output.format](file, width, height, self._bands(finish, progress), metadata, look)

    def _write_dng(self, file: BinaryIO, output: Output, metadata: Metadata, progress: Progress | None) -> None:
        capture, frame, scale = self.capture, self.capture.frame, self.model.scale
        cropped = capture.picture != frame.picture
        region = capture.picture if cropped else frame.whole
        picture = capture.picture.moved(-region.x, -region.y).times(scale)
        opcodes = tuple(opcode for opcode in frame.opcodes if not cropped and (scale == 1 or opcode.code in LENS))
        if opcodes != frame.opcodes:
            reason = "a crop" if cropped else "an enlargement"
            logging.getLogger("rawlift").warning(
                "%s: some corrections do not fit %s and are left out", capture.path, reason
            )
        frame = replace(
            frame,
            exposure=capture.exposure + output.exposure,
            opcodes=opcodes,
            image_tags=frame.image_tags.only({Code.DefaultScale}) if cropped else frame.image_tags,
            metadata=metadata.resized(picture.width, picture.height, scale),
        )
        dng = LinearDng(frame, *region.times(scale)[2:], picture, capture.renderer(output.exposure, np.uint8))
        dng.write(
            file, self._blocks(region, 1, lambda y, x, planes: dng.encode(y, x, self._to_white(planes)), progress)
        )

    def _to_white(self, planes: Planes) -> Planes:
        return planes if self.capture.clip == 1 else planes / np.float32(self.capture.clip)

    def _rendering(self, output: Output, dtype: type) -> Callable[[Planes], NDArray[Any]]:
        render = self.capture.renderer(output.exposure, dtype)
        return lambda planes: render(self._to_white(planes))

    def _bands(
        self, finish: Callable[[Planes], NDArray[Any]], progress: Progress | None = None
    ) -> Iterator[NDArray[Any]]:
        """The upright picture from the top down, in H x W x 3 bands."""
        capture = self.capture
        blocks = self._blocks(
            capture.picture,
            capture.frame.orientation,
            lambda y, x, planes: (y, x, np.stack(list(finish(planes)), -1)),
            progress,
        )
        return joined(blocks, self.size[0])

    def _blocks(
        self, region: Rect, orientation: int, finish: Callable[[int, int, Planes], T], progress: Progress | None
    ) -> Iterator[T]:
        """`finish(y, x, planes)` for each TILE x TILE block of a region, as shown in an orientation.

        The mosaic is turned rather than the result, so that the result can be streamed. Blocks stay in cache.
        """
        capture, scale, shape = self.capture, self.model.scale, self.capture.mosaic.shape
        shown = upright_rect(region, shape, orientation)
        large_shape = shape[0] * scale, shape[1] * scale

        def finish_tile(tile: Tile) -> tuple[int, list[T]]:
            height, width, _ = tile.pixels.shape
            results = []
            for y in range(0, height, TILE):
                for x in range(0, width, TILE):
                    block = tile.pixels[y : y + TILE, x : x + TILE]
                    place = Rect(tile.x + x, tile.y + y, block.shape[1], block.shape[0])
                    stored = stored_rect(place.moved(shown.x * scale, shown.y * scale), large_shape, orientation)
                    correct(capture, block, stored, scale, orientation)
                    results.append(finish(place.y, place.x, block.transpose(2, 0, 1)))
            return height * width, results

        told = Noise(*(part * capture.options.strength**2 for part in capture.noise))
        tiles = restore_tiles(
            upright(capture.mosaic, orientation),
            upright_pattern(capture.frame.pattern, shape, orientation),
            told,
            self.model,
            region=shown,
            align=TILE,
            device=self.device,
            threads=self.threads,
            finish=finish_tile,
        )
        done = 0
        try:
            for pixels, results in tiles:
                yield from results
                done += pixels
                if progress:
                    progress(done / (region.width * region.height * scale**2))
        except ModelError as error:
            raise ModelError(f"{capture.path}: {error}") from error


def correct(capture: Capture, pixels: NDArray[np.float32], stored: Rect, scale: int, orientation: int) -> None:
    """Put blown pixels back at white, then even out lens shading, in place.

    `pixels` is H x W x 3, and shows in `orientation` the rectangle `stored` of the mosaic enlarged by `scale`.
    """
    frame = capture.frame
    levels = blown_from(capture.mosaic, frame.pattern, Rect(*(value // scale for value in stored)), capture.clip)
    if levels is not None:
        levels = upright(levels.repeat(scale, 1).repeat(scale, 2).transpose(1, 2, 0), orientation)
        np.copyto(pixels, capture.clip, where=pixels >= levels)
    if frame.gain_maps:
        gains = shading(frame.gain_maps, frame.pattern, capture.mosaic.shape, stored, scale)
        pixels *= upright(gains.transpose(1, 2, 0), orientation)
