"""`rawlift export`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from rawlift.cli import options as shared
from rawlift.cli.terminal import say


def export(
    model: Annotated[str, Argument(metavar="MODEL", help="A name from `rawlift models`, or a weights file.")],
    output: Annotated[Path | None, Option("-o", "--output", metavar="FILE.onnx", help="[default: MODEL.onnx]")] = None,
    size: Annotated[str | None, Option(metavar="WxH", help="Of the mosaic or picture.  [default: any size]")] = None,
    int8: Annotated[bool, Option("--int8", help="8-bit weights and activations, in QDQ form.")] = False,
    plain_ops: Annotated[bool, Option("--plain-ops", help="For NPUs: no GridSample, and at most four axes.")] = False,
    dump: Annotated[bool, Option("--dump", help="With --int8: also each layer's integers, for a test bench.")] = False,
    overwrite: shared.Overwrite = False,
) -> None:
    """Write a network as ONNX, with test vectors beside it."""
    from rawlift.export.files import export as write

    sides = None if size is None else shared.pair(size, "--size", "x")
    target = output or Path(f"{Path(model).stem}.onnx")
    written, error = write(model, target, sides, int8=int8, plain_ops=plain_ops, dump=dump, overwrite=overwrite)
    say(f"Wrote {', '.join(map(str, written))}. It differs from PyTorch by at most {error:.1e}.")
