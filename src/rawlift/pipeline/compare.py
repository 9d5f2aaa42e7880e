"""One self-contained page with LibRaw's result and ours under a slider."""

import base64
import io
from dataclasses import replace
from html import escape
from importlib.resources import files
from string import Template

import numpy as np
import rawpy
from numpy.typing import NDArray
from PIL import Image

from rawlift.errors import InputError
from rawlift.files.dng import write_mosaic_dng
from rawlift.files.libraw import MIN_SIDE, decoded
from rawlift.files.rendered import MAX_JPEG_SIDE
from rawlift.files.tiff import Directory
from rawlift.pipeline.capture import Capture
from rawlift.pipeline.describe import describe_capture, summarise
from rawlift.pipeline.develop import Developed, Progress, correct
from rawlift.sensor.colour import quantise
from rawlift.sensor.geometry import Rect, upright
from rawlift.sensor.levels import normalise

_ROWS = 128


def compare_page(developed: Developed, exposure: float | None = None, progress: Progress | None = None) -> str:
    """Both sides get the same colour and tone. With no `exposure`, a dark picture is brightened to show its noise."""
    capture = developed.capture
    if min(capture.mosaic.shape) < MIN_SIDE or max(developed.size) > MAX_JPEG_SIDE:
        raise InputError(f"{capture.path}: a page shows pictures of {MIN_SIDE} to {MAX_JPEG_SIDE} pixels a side")
    facts = describe_capture(capture)
    if exposure is None:
        exposure = round(float(np.clip(np.log2(0.04 / max(facts["median"], 1e-6)) - capture.frame.exposure, 0, 4)), 1)
    lines = summarise(facts) | {"Hot and dead pixels": str(capture.defects), "Shown at": f"{exposure:+g} stops"}
    after = developed.srgb(exposure, progress)
    return Template(files(__package__).joinpath("compare.html").read_text(encoding="utf-8")).substitute(
        name=escape(capture.path.name),
        scale=developed.model.scale,
        width=after.shape[1],
        height=after.shape[0],
        facts="".join(f"<div><dt>{label}</dt><dd>{escape(text)}</dd></div>" for label, text in lines.items()),
        before=_data_uri(libraw_srgb(capture, exposure)),
        after=_data_uri(after),
    )


def libraw_srgb(capture: Capture, exposure: float) -> NDArray[np.uint8]:
    """LibRaw's default demosaic (AHD) of the untouched mosaic, rendered as ours is. Dumps reach it as a DNG."""
    frame, dng = capture.frame, io.BytesIO()
    assert frame.gains
    counts = quantise(normalise(frame.counts, frame.black, frame.white) / np.float32(capture.clip))
    write_mosaic_dng(dng, replace(frame, counts=counts, black=(0,) * 4, white=65535, colour_tags=Directory()))
    with decoded(dng.getvalue()) as raw:
        balanced = raw.postprocess(
            user_wb=[*frame.gains, 1.0],
            output_color=rawpy.ColorSpace.raw,
            gamma=(1, 1),
            output_bps=16,
            no_auto_bright=True,
            adjust_maximum_thr=0,
            user_flip=0,
        )
    unit = (capture.clip * min(frame.gains) / 65535 / np.array(frame.gains)).astype(np.float32)
    render, picture, bands = capture.renderer(exposure, np.uint8), capture.picture, []
    for top in range(0, picture.height, _ROWS):
        rect = Rect(picture.x, picture.y + top, picture.width, min(_ROWS, picture.height - top))
        pixels = balanced[rect.slices] * unit
        correct(capture, pixels, rect, 1, 1)
        bands.append(render(np.moveaxis(pixels, 2, 0).copy() / np.float32(capture.clip)).transpose(1, 2, 0))
    return upright(np.concatenate(bands), frame.orientation)


def _data_uri(pixels: NDArray[np.uint8]) -> str:
    jpeg = io.BytesIO()
    Image.fromarray(pixels).save(jpeg, "JPEG", quality=95, subsampling=0)
    return f"data:image/jpeg;base64,{base64.b64encode(jpeg.getbuffer()).decode()}"
