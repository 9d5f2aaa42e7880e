"""`rawlift develop`."""

import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from rawlift.cli import options as shared
from rawlift.cli.terminal import progress_bar, say
from rawlift.errors import OutputError, UsageError

if TYPE_CHECKING:
    from rawlift.files.sensors import Sensor
    from rawlift.pipeline.batch import Summary


@shared.with_sensor_flags
def develop(
    inputs: Annotated[list[str], Argument(metavar="INPUT...", help="RAW files, dumps, folders or patterns.")],
    output: Annotated[
        Path | None, Option("-o", "--output", metavar="FILE|DIR", help="Where to write.  [default: beside each source]")
    ] = None,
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
    strip_location: Annotated[bool, Option("--strip-location", help="Leave out GPS and place names.")] = False,
    recursive: Annotated[bool, Option("-r", "--recursive", help="Look in subfolders too.")] = False,
    overwrite: shared.Overwrite = False,
    device: shared.Device = None,
    threads: shared.Threads = None,
    sensor: "Sensor | None" = None,
) -> None:
    """Denoise and demosaic RAW files or sensor dumps, and enlarge them on request."""
    from rawlift.pipeline.batch import Engine, Summary, run_batch
    from rawlift.pipeline.jobs import find_sources, names_file
    from rawlift.pipeline.outputs import FORMATS, Output, format_of
    from rawlift.pipeline.team import Team

    started = time.perf_counter()
    options = shared.capture_options(sensor, strength, crop, dark_frame, keep_hot_pixels)
    kind = kind and FORMATS.get(kind.lower().lstrip("."), kind)
    if output and (names_file(output) or output.is_file() or output.suffix.lower() in _OTHER_PICTURES):
        if kind not in (None, format_of(output)):
            raise UsageError(f"{output}: its extension does not match --format {kind}")
        kind = format_of(output)
    settings = Output(kind or "dng", overwrite, linear, exposure, strip_location)
    sources, errors = find_sources(inputs, recursive, sensor, dark_frame)
    if output and sources and output.is_file() and not overwrite:
        raise OutputError(f"{output}: already exists (--overwrite replaces it)")

    team = Team.from_environment()
    with progress_bar(shown=team.local_rank == 0) as show:
        summary = run_batch(sources, output, options, settings, Engine(model, scale, device, threads), team, show)
    total = Summary(errors=errors)
    for part in team.gather(summary):
        total.add(part)
    if team.rank == 0:
        _report(total, time.perf_counter() - started)
        raise Exit(1 if total.errors else 0)


_OTHER_PICTURES = {".webp", ".avif", ".heic", ".jxl", ".exr", ".bmp", ".gif", ".ppm", ".pgm", ".npy"}


def _report(summary: "Summary", seconds: float) -> None:
    written, present, errors = summary.written, summary.present, summary.errors
    for error in errors:
        say(f"rawlift: {error}")
    if len(written) + len(present) + len(errors) != 1:
        say(f"{len(written)} developed, {len(present)} already there, {len(errors)} failed, in {seconds:.1f} s")
    elif written:
        say(f"Wrote {written[0]} in {seconds:.1f} s")
    elif present:
        say(f"{present[0]} is already there (--overwrite replaces it)")
