"""`rawlift compare`."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from rawlift.cli import options as shared
from rawlift.cli.terminal import progress_bar, say
from rawlift.errors import UsageError

if TYPE_CHECKING:
    from rawlift.files.sensors import Sensor


@shared.with_sensor_flags
def compare(
    file: Annotated[Path, Argument(metavar="FILE", help="A RAW file or a dump.")],
    output: Annotated[
        Path | None, Option("-o", "--output", metavar="PAGE.html", help="Where to write.  [default: beside the source]")
    ] = None,
    scale: shared.Scale = None,
    model: shared.Model = "fast",
    strength: shared.Strength = 1.0,
    crop: shared.Crop = None,
    exposure: Annotated[
        float | None, Option(metavar="STOPS", help="Brighten both sides.  [default: enough to see the shadows]")
    ] = None,
    dark_frame: shared.DarkFrame = None,
    keep_hot_pixels: shared.KeepHotPixels = False,
    overwrite: shared.Overwrite = False,
    device: shared.Device = None,
    threads: shared.Threads = None,
    sensor: "Sensor | None" = None,
) -> None:
    """Write one web page that shows LibRaw's result and rawlift's under a slider."""
    from rawlift.files.atomic import atomic_write
    from rawlift.pipeline.capture import read_capture

    output = output or file.parent / f"{file.stem}-{file.suffix[1:]}-rawlift.html"
    if output.suffix.lower() not in (".html", ".htm"):
        raise UsageError(f"{output}: the name must end in .html")
    capture = read_capture(file, shared.capture_options(sensor, strength, crop, dark_frame, keep_hot_pixels))
    for note in capture.frame.notes:
        say(f"{file}: {note}")

    from rawlift.models.store import resolve_raw
    from rawlift.pipeline.compare import compare_page
    from rawlift.pipeline.develop import Developed

    with atomic_write(output, overwrite=overwrite) as page, progress_bar() as show:
        developed = Developed(capture, resolve_raw(model, scale), device, threads)
        page.write(compare_page(developed, exposure, partial(show, file.name)).encode(errors="replace"))
    say(f"Wrote {output}")
