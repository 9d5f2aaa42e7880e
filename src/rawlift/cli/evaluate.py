"""`rawlift eval`."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from rawlift.cli import options as shared
from rawlift.cli.terminal import print_table, progress_bar
from rawlift.errors import require

if TYPE_CHECKING:
    from rawlift.analysis.evaluate import Result


def evaluate(
    model: Annotated[
        str, Argument(metavar="MODEL", help="A name, a file, or a baseline: bilinear, malvar, bicubic or lanczos.")
    ],
    folders: Annotated[list[Path], Argument(metavar="FOLDER...", help="Sets of clean photos.")],
    protocol: Annotated[
        list[str] | None,
        Option(
            metavar="NAME", help="sigmaN, low, mid, high, gp, bicubic or jpegN. Repeatable.  [default: the model's]"
        ),
    ] = None,
    scale: Annotated[int | None, Option(metavar="N", help="[default: the model's own]")] = None,
    against: Annotated[list[str] | None, Option(metavar="MODEL", help="Score this beside it. Repeatable.")] = None,
    ensemble: Annotated[bool, Option("--ensemble", help="Average MODEL over the eight flips and turns.")] = False,
    per_image: Annotated[bool, Option("--per-image", help="A row for each photo too.")] = False,
    as_json: Annotated[bool, Option("--json", help="Print JSON, with each photo's scores.")] = False,
    csv: Annotated[Path | None, Option(metavar="FILE", help="Write each photo's scores and the means.")] = None,
    sheet: Annotated[Path | None, Option(metavar="FILE.png", help="Write crops to look at.")] = None,
    overwrite: shared.Overwrite = False,
    device: shared.Device = None,
    threads: shared.Threads = None,
) -> None:
    """Score a model in PSNR and SSIM, by a named protocol."""
    from rawlift.analysis import evaluate as scoring
    from rawlift.analysis import methods
    from rawlift.analysis.protocols import Protocol
    from rawlift.analysis.sheet import Sheet
    from rawlift.files.atomic import atomic_write, check_free
    from rawlift.files.tables import write_csv

    require(not sheet or sheet.suffix.lower() == ".png", f"{sheet}: the sheet's name must end in .png")
    for path in filter(None, (csv, sheet)):
        check_free(path, overwrite)
    first = methods.named(model, scale, device, threads)
    rivals = [methods.ensemble(first) if ensemble else first]
    rivals += [methods.named(name, first.scale, device, threads) for name in against or ()]
    protocols, crops = list(map(Protocol, protocol or [first.usual])), Sheet([rival.name for rival in rivals])

    def watch(name: str, trial: Any, outputs: Any, share: float) -> None:
        show(name, share)
        if sheet:
            crops.add(name, trial, outputs)

    with progress_bar() as show:
        results = scoring.evaluate(rivals, folders, protocols, watch)
    if as_json:
        print(json.dumps([result.as_json() for result in results], indent=2))
    else:
        print_results(results, per_image)
    if csv:
        write_csv(csv, [row for result in results for row in result.rows()], overwrite)
    if sheet:
        with atomic_write(sheet, overwrite=overwrite) as file:
            crops.picture().save(file, "PNG")


def print_results(results: Sequence["Result"], per_image: bool = False) -> None:
    """A table, and below it what each of its protocols means."""
    if not results:
        return
    rows = [
        [
            row["model"],
            row["set"],
            row["image"],
            f"{row['protocol']} x{row['scale']}",
            f"{row['psnr']:.2f}",
            f"{row['ssim']:.4f}",
        ]
        for result in results
        for row in result.rows(per_image)
    ]
    print_table([["model", "set", "image", "protocol", "PSNR", "SSIM"], *rows], left=4)
    notes = (f"{result.protocol.name} x{result.method.scale}: {result.description}." for result in results)
    print("", *dict.fromkeys(notes), sep="\n")
