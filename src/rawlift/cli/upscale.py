"""`rawlift upscale`."""

import time
from typing import Annotated

from typer import Argument, Option

from rawlift.cli import options as shared
from rawlift.cli.batches import chosen_format, run_and_report


def upscale(
    inputs: Annotated[list[str], Argument(metavar="INPUT...", help="Pictures, folders or patterns.")],
    output: shared.Destination = None,
    kind: Annotated[
        str | None,
        Option("--format", metavar="png|jpg|tiff|webp", help="[default: the extension of -o, or the source's]"),
    ] = None,
    scale: Annotated[int | None, Option(metavar="2|3|4", help="[default: 2, or the model's own]")] = None,
    model: Annotated[
        str | None, Option(metavar="NAME|FILE", help="[default: cfat-tiny, or cfat-tiny-jpeg for a lossy file]")
    ] = None,
    strip_location: shared.StripLocation = False,
    recursive: shared.Recursive = False,
    overwrite: shared.Overwrite = False,
    device: shared.Device = None,
    threads: shared.Threads = None,
) -> None:
    """Enlarge PNG, JPEG, TIFF and WebP pictures."""
    from rawlift.pipeline.batch import Engine, upscale_batch
    from rawlift.pipeline.jobs import find_pictures
    from rawlift.pipeline.outputs import PICTURE_FORMATS

    started, kind = time.perf_counter(), chosen_format(output, kind, PICTURE_FORMATS)
    sources, errors = find_pictures(inputs, recursive)
    batch = upscale_batch(sources, output, kind, overwrite, strip_location, Engine(model, scale, device, threads))
    run_and_report(batch, output, errors, "enlarged", started)
