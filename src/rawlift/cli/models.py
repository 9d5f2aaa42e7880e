"""`rawlift models`."""

import json
from typing import Annotated, Any

from typer import Option

from rawlift.cli.terminal import print_table


def models(as_json: Annotated[bool, Option("--json", help="Print JSON, with each model's recipe.")] = False) -> None:
    """List the shipped weights."""
    from rawlift.models.catalogue import describe_weights, shipped

    entries = [describe_weights(name) for name in shipped()]
    if as_json:
        print(json.dumps(entries, indent=2))
        return
    rows = [[entry["name"], f"{entry['parameters']:,}", f"{_steps(entry['training']):,}"] for entry in entries]
    print_table([["name", "parameters", "steps"], *rows], left=1)


def _steps(record: dict[str, Any] | None) -> int:
    """With those of the runs that it started from."""
    return record["steps"] + _steps(record["start"]) if record else 0
