"""`rawlift models`."""

import json
from typing import Annotated

from typer import Option


def models(as_json: Annotated[bool, Option("--json", help="Print JSON, with each model's recipe.")] = False) -> None:
    """List the shipped weights."""
    from rawlift.models.catalogue import describe_weights, shipped

    entries = [describe_weights(name) for name in shipped()]
    if as_json:
        print(json.dumps(entries, indent=2))
        return
    print(f"{'name':<9}{'parameters':>11}{'steps':>9}")
    for entry in entries:
        print(f"{entry['name']:<9}{entry['parameters']:>11,}{entry['training']['steps']:>9,}")
