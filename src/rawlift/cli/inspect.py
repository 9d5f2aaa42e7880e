"""`rawlift inspect`."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from rawlift.cli import options as shared
from rawlift.cli.terminal import print_table, say
from rawlift.errors import require


def inspect(
    model: Annotated[str, Argument(metavar="MODEL", help="A name, a weights file, or a preset such as uddsformer-v4.")],
    image: Annotated[Path | None, Argument(metavar="[IMAGE]", help="A clean photo, to draw what it does.")] = None,
    output: Annotated[
        Path | None, Option("-o", "--output", metavar="DIR", help="For the drawings.  [default: IMAGE's name-inspect]")
    ] = None,
    scale: Annotated[int | None, Option(metavar="N", help="[default: the model's own]")] = None,
    size: Annotated[
        str | None, Option(metavar="WxH", help="Of the input.  [default: a 256x256 mosaic, a 64x64 picture]")
    ] = None,
    depth: Annotated[int, Option(min=0, metavar="N", help="How far down to list modules.")] = 2,
    protocol: Annotated[str | None, Option(metavar="NAME", help="How IMAGE is degraded, as in `eval`.")] = None,
    at: Annotated[str | None, Option(metavar="X,Y", help="Look around this pixel.  [default: the most detail]")] = None,
    as_json: Annotated[bool, Option("--json", help="Print JSON.")] = False,
    overwrite: shared.Overwrite = False,
) -> None:
    """List a network's parameters, multiply-adds and memory, and draw where it looks."""
    from rawlift.analysis.cost import costs
    from rawlift.analysis.inspection import figures, open_network
    from rawlift.files.atomic import atomic_write, check_free

    require(image is not None or not (output or protocol or at), "-o, --protocol and --at need an IMAGE")
    network = open_network(model, scale, weights_matter=image is not None)
    width, height = shared.pair(size or ("64x64" if network.architecture == "cfat" else "256x256"), "--size", "x")
    found = {name: cost for name, cost in costs(network, width, height).items() if cost.macs or cost.parameters}
    listed = {name or "total": cost for name, cost in found.items() if not name or name.count(".") < depth}
    facts: dict[str, object] = {}
    if image:
        drawings, facts = figures(network, image, protocol, shared.pair(at, "--at", ",") if at else None)
        folder = output or Path(f"{image.stem}-inspect")
        for name, _ in drawings:
            check_free(folder / f"{name}.png", overwrite)
        for name, drawing in drawings:
            with atomic_write(folder / f"{name}.png", overwrite=overwrite) as file:
                drawing.save(file, "PNG")
        say(f"Wrote {len(drawings)} pictures into {folder}")
    if as_json:
        modules = {name: asdict(cost) for name, cost in listed.items()}
        print(json.dumps({"size": [width, height], **modules.pop("total"), **facts, "modules": modules}, indent=2))
        return
    listed["total"] = listed.pop("total")
    rows = [
        [name, f"{c.parameters:,}", f"{c.macs / 1e9:.3f}", f"{c.activation_bytes / 1e6:.1f}"]
        for name, c in listed.items()
    ]
    print_table([[f"module, at {width}x{height}", "parameters", "GMAC", "activations, MB"], *rows], left=1)
    for key, value in facts.items():
        print(f"{key.replace('_', ' ')}: {value}")
