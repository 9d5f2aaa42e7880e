"""The options that several commands share."""

import inspect
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from rawlift.errors import UsageError

if TYPE_CHECKING:
    from rawlift.files.sensors import Sensor
    from rawlift.pipeline.capture import Options

Scale = Annotated[int | None, Option(metavar="1|2|4", help="Enlarge by this much.  [default: 1, or the model's own]")]
Model = Annotated[str, Option(metavar="NAME|FILE", help="The network: a name from `rawlift models`, or a file.")]
Strength = Annotated[float, Option(metavar="S", help="Below 1 keeps some grain; above 1 smooths more.")]
Crop = Annotated[str | None, Option(metavar="X,Y,W,H", help="Only this part of the upright picture, in pixels at x1.")]
DarkFrame = Annotated[Path | None, Option(metavar="FILE", help="Subtract this exposure, taken with the cap on.")]
KeepHotPixels = Annotated[bool, Option("--keep-hot-pixels", help="Do not repair hot and dead pixels.")]
Destination = Annotated[
    Path | None, Option("-o", "--output", metavar="FILE|DIR", help="Where to write.  [default: beside each source]")
]
StripLocation = Annotated[bool, Option("--strip-location", help="Leave out GPS and place names.")]
Recursive = Annotated[bool, Option("-r", "--recursive", help="Look in subfolders too.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace outputs that exist.")]
Device = Annotated[str | None, Option(metavar="D", help="cpu, cuda, cuda:1 or mps.  [default: the fastest]")]
Threads = Annotated[int | None, Option(min=1, max=1024, metavar="N", help="CPU threads.  [default: all cores]")]

# The keys of a sensor file, each of which is also a flag.
_SENSOR_KEYS = {
    "sensor": ("FILE.toml", "A file that holds the options below as keys; flags win."),
    "noise": ("SHOT,READ", "Variance = SHOT * x + READ, with black 0 and white 1.  [default: measured]"),
    "size": ("WxH", "A dump's size in pixels."),
    "pixel_format": ("NAME", "Its libcamera or V4L2 format: SRGGB10_CSI2P, SBGGR12, pRAA..."),
    "pattern": ("RGGB", "The Bayer pattern, for a mosaic in a TIFF, PNG, PGM or .npy file."),
    "bits": ("N", "Its depth, 8 to 16."),
    "align": ("low|high", "The end of a 16-bit word that holds the bits.  [default: low]"),
    "byte_order": ("little|big", "Of 16-bit words.  [default: little]"),
    "stride": ("BYTES", "From one row to the next."),
    "offset": ("BYTES", "Before the first frame."),
    "frame_stride": ("BYTES", "From one frame to the next."),
    "frames": ("N|N-M", "Which frames of a dump, counted from 0.  [default: all]"),
    "black": ("N|R,Gr,Gb,B", "Black level.  [default: the file's, or 0]"),
    "white": ("N", "White level.  [default: the file's, or the largest value of the depth]"),
    "wb": ("R,G,B", "White balance gains.  [default: the file's, or estimated]"),
    "matrix": ("9 NUMBERS", "XYZ to camera RGB, row by row, as a DNG's ColorMatrix."),
    "ccm": ("9 NUMBERS", "Or white-balanced camera RGB to linear sRGB, as an ISP's colour correction."),
}


def with_sensor_flags(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the sensor's flags in place of its `sensor` parameter, which receives what they describe."""

    @wraps(command)
    def wrapper(**arguments: Any) -> None:
        keys = {key: arguments.pop(key) for key in _SENSOR_KEYS}
        sensor = None
        if any(value is not None for value in keys.values()):
            from rawlift.files.sensors import Sensor

            sensor = Sensor.load(keys.pop("sensor"), **keys)
        command(**arguments, sensor=sensor)

    parameters = [parameter for name, parameter in inspect.signature(command).parameters.items() if name != "sensor"]
    for key, (metavar, text) in _SENSOR_KEYS.items():
        annotation = Annotated[str | None, Option(f"--{key.replace('_', '-')}", metavar=metavar, help=text)]
        parameters.append(inspect.Parameter(key, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation))
    wrapper.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    wrapper.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return wrapper


def capture_options(
    sensor: "Sensor | None", strength: float, crop: str | None, dark_frame: Path | None, keep_hot_pixels: bool
) -> "Options":
    from rawlift.pipeline.capture import Options

    rect = None
    if crop is not None:
        try:
            x, y, width, height = map(int, crop.split(","))
        except ValueError:
            raise UsageError(f"--crop takes four whole numbers, X,Y,W,H, not {crop!r}") from None
        rect = x, y, width, height
    if dark_frame and not dark_frame.is_file():
        raise UsageError(f"{dark_frame}: no such dark frame")
    return Options(sensor, strength, rect, dark_frame, keep_hot_pixels)


def pair(text: str, flag: str, separator: str) -> tuple[int, int]:
    try:
        first, second = map(int, text.lower().replace("\N{MULTIPLICATION SIGN}", "x").split(separator))
    except ValueError:
        raise UsageError(f"{flag} takes two whole numbers, as in 640{separator}480, not {text!r}") from None
    return first, second
