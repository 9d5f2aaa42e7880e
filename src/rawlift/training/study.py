"""A recipe file, which may hold many runs, and its table of results."""

import fnmatch
import itertools
import logging
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import torch

from rawlift.analysis.evaluate import Result, evaluate
from rawlift.analysis.methods import named
from rawlift.errors import UsageError, require
from rawlift.files.datasets import find_set
from rawlift.files.settings import read_toml, validate_settings
from rawlift.files.tables import write_csv
from rawlift.pipeline.devices import find_device
from rawlift.pipeline.team import Team
from rawlift.training.logs import plot_curves
from rawlift.training.loop import Report, complete
from rawlift.training.recipe import Recipe
from rawlift.training.run import Run
from rawlift.training.start import network_config

_MOST_RUNS = 1000


def _merged(values: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    both = {key for key in changes if isinstance(changes[key], dict) and isinstance(values.get(key), dict)}
    return {**values, **changes, **{key: _merged(values[key], changes[key]) for key in both}}


def _with_bases(path: Path, children: tuple[Path, ...] = ()) -> dict[str, Any]:
    require(path.resolve() not in children, f"{path}: is its own base")
    values = read_toml(path)
    base = values.pop("base", None)
    require(base is None or isinstance(base, str), f"{path}: base must be a file's name")
    return _merged(_with_bases(path.parent / base, (*children, path.resolve())), values) if base else values


def read_recipes(path: Path) -> dict[str, Recipe]:
    """One for each way to take one choice from every axis of `vary`. Without that table, one with no name."""
    values = _with_bases(path)
    axes, recipes, name = values.pop("vary", {}), dict[str, Recipe](), ""
    try:
        tables = isinstance(axes, dict) and all(isinstance(axis, dict) and axis for axis in axes.values())
        require(
            tables and all(isinstance(choice, dict) for axis in axes.values() for choice in axis.values()),
            "vary must hold tables like [vary.AXIS.CHOICE]",
        )
        for choices in itertools.product(*(axis.items() for axis in axes.values())):
            name, chosen = "-".join(label for label, _ in choices), values
            require(bool(re.fullmatch(r"[\w.-]*", name)), "a choice's name takes letters, digits, . and - only")
            require(name not in recipes and len(recipes) < _MOST_RUNS, f"runs need own names, {_MOST_RUNS} at most")
            for _, changes in choices:
                chosen = _merged(chosen, changes)
            if name and isinstance(chosen.get("output"), str):
                chosen = chosen | {"output": f"{chosen['output']}/{name}.safetensors"}
            recipes[name] = recipe = validate_settings(chosen, Recipe)
            if recipe.model or recipe.cfat or not recipe.start:
                network_config(recipe, None)
    except UsageError as error:
        raise UsageError(f"{path}: {f'{name}: ' * bool(name)}{error}") from error
    return recipes


class Outcome(NamedTuple):
    weights: list[Path]
    results: list[Result]
    """On the recipes' `tests`."""


def train(
    path: str | Path,
    *,
    only: Sequence[str] = (),
    device: str | None = None,
    overwrite: bool = False,
    progress: Report = lambda label, share: None,
) -> Outcome:
    """Finish each run of a recipe file, or those whose names match `only`, from its checkpoint if it has one."""
    path, team = Path(path), Team.from_environment()
    every = read_recipes(path)
    recipes = {name: every[name] for name in every if not only or any(fnmatch.fnmatch(name, each) for each in only)}
    require(bool(recipes), f"{path}: no run matches --only; there are: {', '.join(every) or 'no named runs'}")
    for folder in {folder for recipe in recipes.values() for folder in recipe.data.tests}:
        find_set(path.parent / folder, 1)
    outcome, curves, target = Outcome([], []), {}, find_device(team.device(device))
    if target.type == "cuda" and target.index is not None:
        torch.cuda.set_device(target)
    with team.joined("cpu:gloo,cuda:nccl" if target.type == "cuda" else "gloo"):
        for name, recipe in recipes.items():
            if name and team.rank == 0:
                logging.getLogger("rawlift").info("Run %s", name)
            complete(run := Run(recipe, path.parent, device, overwrite, team), progress)
            if team.rank == 0:
                outcome.weights.append(run.output)
                curves[name] = run.progress.points
                outcome.results.extend(_tested(run, name, str(target)))
    if team.rank == 0 and len(recipes) == len(every):
        stem = outcome.weights[0] if "" in recipes else outcome.weights[0].with_name("all")
        plot_curves(stem.with_name(f"{stem.name}.png"), curves)
        if outcome.results:
            rows = [row for result in outcome.results for row in result.rows()]
            write_csv(stem.with_name(f"{stem.name}.scores.csv"), rows, overwrite=True)
    return outcome


def _tested(run: Run, name: str, device: str) -> list[Result]:
    """The saved weights, by the first protocol."""
    if not run.recipe.data.tests:
        return []
    method = replace(named(str(run.output), None, device), name=name or run.output.stem)
    return evaluate([method], [run.folder / folder for folder in run.recipe.data.tests], run.protocols[:1])
