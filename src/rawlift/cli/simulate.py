"""`rawlift simulate`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from rawlift.cli.options import Overwrite
from rawlift.cli.terminal import say
from rawlift.errors import UsageError


def simulate(
    photo: Annotated[Path, Argument(metavar="PHOTO", help="A clean sRGB picture.")],
    output: Annotated[
        Path | None, Option("-o", "--output", metavar="FILE.dng", help="Where to write.  [default: beside the photo]")
    ] = None,
    noise: Annotated[str, Option(metavar="low|mid|high|SHOT,READ", help="The sensor's noise.")] = "mid",
    seed: Annotated[int, Option(min=0, max=2**32 - 1, metavar="N", help="The same seed gives the same noise.")] = 0,
    overwrite: Overwrite = False,
) -> None:
    """Make a noisy Bayer DNG from an ordinary photo."""
    output = output or photo.parent / f"{photo.stem}-simulated.dng"
    if output.suffix.lower() != ".dng":
        raise UsageError(f"{output}: the name must end in .dng")
    if output.exists() and photo.exists() and output.samefile(photo):
        raise UsageError(f"{output}: is the source, and sources are never written to")

    from rawlift.files.atomic import atomic_write
    from rawlift.files.dng import write_mosaic_dng
    from rawlift.files.sensors import Sensor
    from rawlift.pipeline.simulate import simulate_frame
    from rawlift.sensor.noise import CAMERA_NOISE, Noise

    if noise.isalpha() and noise.lower() not in CAMERA_NOISE:
        raise UsageError(f"--noise is low, mid, high or SHOT,READ, not {noise!r}")
    level = CAMERA_NOISE.get(noise.lower()) or Noise(*Sensor.load(noise=noise).noise or ())
    frame = simulate_frame(photo, level, seed)
    with atomic_write(output, overwrite=overwrite) as file:
        write_mosaic_dng(file, frame)
    say(f"Wrote {output}")
