"""`rawlift quantize`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from rawlift.cli import options as shared
from rawlift.cli.terminal import progress_bar, say


def quantize(
    model: Annotated[str, Argument(metavar="MODEL", help="A name from `rawlift models`, or a weights file.")],
    bits: Annotated[str, Option(metavar="WxAy", help="Of the weights and of the activations, 4 to 8 each.")] = "W8A8",
    output: Annotated[
        Path | None, Option("-o", "--output", metavar="FILE", help="[default: MODEL-BITS.safetensors]")
    ] = None,
    photos: Annotated[
        Path | None, Option(metavar="DIR", help="Clean photos to calibrate and tune on.  [default: made-up pictures]")
    ] = None,
    validation: Annotated[Path | None, Option(metavar="DIR", help="Other photos, to keep the best weights by.")] = None,
    steps: Annotated[
        int | None, Option(min=0, metavar="N", help="Of tuning.  [default: 400 with photos, else 0]")
    ] = None,
    overwrite: shared.Overwrite = False,
    device: shared.Device = None,
    threads: shared.Threads = None,
) -> None:
    """Calibrate weights for low precision, and tune them in it. Run it again to resume."""
    import torch

    from rawlift.errors import require
    from rawlift.training.loop import complete
    from rawlift.training.quantize import quantising_recipe
    from rawlift.training.run import Run

    torch.set_num_threads(threads or torch.get_num_threads())
    target = output or Path(f"{Path(model).stem}-{bits.upper()}.safetensors")
    require(
        target.suffix.lower() != ".onnx", f"{target}: this writes weights; `rawlift export --int8` makes ONNX of them"
    )
    run = Run(quantising_recipe(model, bits, target, photos, validation, steps), Path(), device, overwrite)
    with progress_bar() as progress:
        complete(run, progress, logged=False)
    run.checkpoint.unlink()
    say(f"Wrote {target}")
