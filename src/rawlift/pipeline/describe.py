"""The facts that `rawlift info` prints."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from rawlift.files.sources import UnknownLayoutError, frame_indices
from rawlift.files.tiff import Code
from rawlift.pipeline.capture import Capture, Options, read_capture

if TYPE_CHECKING:
    from rawlift.files.sensors import Sensor


def describe(path: Path, sensor: "Sensor | None") -> dict[str, Any]:
    """Geometry, levels and noise; or, for a dump whose layout is not given, the layouts that fit. All fit JSON."""
    try:
        capture = read_capture(path, Options(sensor, keep_hot_pixels=True))
    except UnknownLayoutError as error:
        return {"file": str(path), "bytes": path.stat().st_size, "layouts": error.layouts}
    frames = frame_indices(path, sensor)
    return {"file": str(path), "frames": len(frames)} | describe_capture(capture)


def describe_capture(capture: Capture) -> dict[str, Any]:
    frame, exif, noise = capture.frame, capture.frame.metadata.exif, capture.noise
    step = 1 + 2 * int(np.sqrt(capture.mosaic.size) / 600)  # Odd, so that it meets every site.
    sample = capture.mosaic[::step, ::step]
    median, black = float(np.median(sample)), max(frame.black)

    def number(code: Code) -> float | None:
        return float(exif.numbers(code, 0)[0]) or None

    return {
        "camera": frame.metadata.camera or None,
        "lens": exif.text(Code.LensModel) or None,
        "date": exif.text(Code.DateTimeOriginal) or None,
        "iso": number(Code.ISO),
        "exposure_time": number(Code.ExposureTime),
        "f_number": number(Code.FNumber),
        "width": frame.whole.width,
        "height": frame.whole.height,
        "default_crop": list(frame.picture),
        "orientation": frame.orientation,
        "pattern": frame.pattern,
        "black": list(frame.black),
        "white": frame.white,
        "clips_at": round(black + capture.clip * (frame.white - black), 2),
        "clipped_share": float((sample >= capture.clip).mean()),
        "wb": list(frame.gains or ()),
        "gain_maps": len(frame.gain_maps),
        "median": median,
        "noise": noise._asdict(),
        "sigma_at_median": float(np.sqrt(noise.shot * max(median, 0) + noise.read)),
        "noise_profile": frame.noise_hint and frame.noise_hint._asdict(),
        "notes": list(frame.notes),
    }


def summarise(facts: dict[str, Any]) -> dict[str, str]:
    """The facts of a capture in words, by label."""
    seconds, (x, y, width, height) = facts["exposure_time"], facts["default_crop"]
    shot = [
        facts["iso"] and f"ISO {facts['iso']:g}",
        seconds and (f"1/{1 / seconds:.0f} s" if 0 < seconds < 0.3 else f"{seconds:g} s"),
        facts["f_number"] and f"f/{facts['f_number']:g}",
        facts["date"],
    ]
    median, sigma = (facts[key] * (facts["white"] - max(facts["black"])) for key in ("median", "sigma_at_median"))
    early = f", but it clips at {facts['clips_at']:g}" if facts["clips_at"] < round(facts["white"], 2) else ""
    lines = {
        "Camera": ", ".join(filter(None, [facts["camera"], facts["lens"]])),
        "Shot": ", ".join(filter(None, shot)),
        "Mosaic": f"{facts['width']}x{facts['height']} {facts['pattern']}",
        "Picture": f"{width}x{height} at {x},{y}, orientation {facts['orientation']}",
        "Black": ", ".join(f"{level:g}" for level in facts["black"]),
        "White": f"{facts['white']:g}{early}; {facts['clipped_share']:.2%} of pixels are clipped",
        "Gains": ",".join(f"{gain:.3f}" for gain in facts["wb"]),
        "Noise": "shot {shot:.3g}, read {read:.3g}".format(**facts["noise"]),
        "Median": f"{median:.4g} counts above black, with noise of {sigma:.3g}",
    }
    return {label: text for label, text in lines.items() if text}
