"""`rawlift train`."""

from pathlib import Path
from typing import Annotated

import typer

from rawlift.cli import options
from rawlift.cli.evaluate import print_results
from rawlift.cli.terminal import progress_bar, say


def train(
    recipe: Annotated[Path, typer.Argument(metavar="RECIPE", help="A TOML file.")],
    only: Annotated[
        list[str] | None, typer.Option(metavar="PATTERN", help="Only the runs of this name, as in 'p1-*'. Repeatable.")
    ] = None,
    device: options.Device = None,
    threads: options.Threads = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Start afresh, replacing the earlier run.")] = False,
) -> None:
    """Train weights by a recipe. Run it again to resume."""
    import torch

    from rawlift.pipeline.team import Team
    from rawlift.training import study

    team = Team.from_environment()
    torch.set_num_threads(team.threads(threads) or torch.get_num_threads())
    with progress_bar(shown=team.local_rank == 0) as progress:
        outcome = study.train(recipe, only=only or (), device=device, overwrite=overwrite, progress=progress)
    for path in outcome.weights:
        say(f"Wrote {path}")
    print_results(outcome.results)
