"""`rawlift train`."""

from pathlib import Path
from typing import Annotated

import typer

from rawlift.cli import options
from rawlift.cli.terminal import progress_bar, say


def train(
    recipe: Annotated[Path, typer.Argument(metavar="RECIPE", help="A TOML file.")],
    device: options.Device = None,
    threads: options.Threads = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Start afresh, replacing the earlier run.")] = False,
) -> None:
    """Train weights by a recipe. Run it again to resume."""
    import torch

    from rawlift.training import loop

    if threads is not None:
        torch.set_num_threads(threads)
    with progress_bar() as progress:
        say(f"Wrote {loop.train(recipe, device=device, overwrite=overwrite, progress=progress)}")
