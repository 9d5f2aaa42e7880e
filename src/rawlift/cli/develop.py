"""`rawlift develop`."""

import time
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from rawlift.cli import options as shared
from rawlift.cli.batches import chosen_format, run_and_report

if TYPE_CHECKING:
    from rawlift.files.sensors import Sensor


@shared.with_sensor_flags
def develop(
    inputs: Annotated[list[str], Argument(metavar="INPUT...", help="RAW files, dumps, folders or patterns.")],
    output: shared.Destination = None,
    kind: Annotated[
        str | None, Option("--format", metavar="dng|tiff|png|jpg", help="[default: the extension of -o, or dng]")
    ] = None,
    scale: shared.Scale = None,
    model: shared.Model = "fast",
    strength: shared.Strength = 1.0,
    crop: shared.Crop = None,
    exposure: Annotated[float, Option(metavar="STOPS", help="Brighten or darken the picture.")] = 0.0,
    linear: Annotated[bool, Option("--linear", help="Leave a TIFF or PNG in the camera's own linear RGB.")] = False,
    dark_frame: shared.DarkFrame = None,
    keep_hot_pixels: shared.KeepHotPixels = False,
    strip_location: shared.StripLocation = False,
    recursive: shared.Recursive = False,
    overwrite: shared.Overwrite = False,
    device: shared.Device = None,
    threads: shared.Threads = None,
    sensor: "Sensor | None" = None,
) -> None:
    """Denoise and demosaic RAW files or sensor dumps, and enlarge them on request."""
    from rawlift.pipeline.batch import Engine, develop_batch
    from rawlift.pipeline.jobs import find_sources
    from rawlift.pipeline.outputs import FORMATS, Output

    started = time.perf_counter()
    options = shared.capture_options(sensor, strength, crop, dark_frame, keep_hot_pixels)
    settings = Output(chosen_format(output, kind, FORMATS) or "dng", overwrite, linear, exposure, strip_location)
    sources, errors = find_sources(inputs, recursive, sensor, dark_frame)
    batch = develop_batch(sources, output, options, settings, Engine(model, scale, device, threads))
    run_and_report(batch, output, errors, "developed", started)
