"""`rawlift info`."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from rawlift.cli.options import with_sensor_flags
from rawlift.cli.terminal import printable

if TYPE_CHECKING:
    from rawlift.files.sensors import Sensor


@with_sensor_flags
def info(
    file: Annotated[Path, Argument(metavar="FILE", help="A RAW file or a dump.")],
    as_json: Annotated[bool, Option("--json", help="Print JSON, for scripts.")] = False,
    sensor: "Sensor | None" = None,
) -> None:
    """Print a file's geometry, levels and noise, or the layouts that fit a dump."""
    from rawlift.pipeline.describe import describe, summarise

    facts = describe(file, sensor)
    layouts = facts.get("layouts", [])
    if as_json:
        print(json.dumps(facts | ({"layouts": [layout._asdict() for layout in layouts]} if layouts else {}), indent=2))
        return
    if layouts:
        lines = [
            f"{file} has no camera header. These layouts fit its {facts['bytes']} bytes:",
            *(f"  {layout}" for layout in layouts),
            "Its size does not tell the pattern (SRGGB, SBGGR, SGRBG or SGBRG),",
            "nor whether 16-bit words hold 10, 12, 14 or 16 bits.",
        ]
    else:
        frames = {"Frames": str(facts["frames"])} if facts["frames"] > 1 else {}
        rows = [("File", str(file)), *(frames | summarise(facts)).items(), *(("Note", note) for note in facts["notes"])]
        lines = [f"{label:<9}{text}" for label, text in rows]
    print(*map(printable, lines), sep="\n")
