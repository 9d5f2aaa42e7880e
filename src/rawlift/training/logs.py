"""A run's curves, as a table and as a plot."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path

from rawlift.errors import UsageError, need
from rawlift.files.atomic import atomic_write

Points = Sequence[Mapping[str, float]]


def plot_curves(path: Path, runs: Mapping[str, Points]) -> None:
    """One panel for the loss and one for each protocol, with each run's best score starred."""
    try:
        figures = need("matplotlib.figure", "research")
    except UsageError as error:
        logging.getLogger("rawlift").info("No plot of the curves: %s", error)
        return
    runs = {name: points for name, points in runs.items() if len(points) > 1}
    keys = [
        key for key in {key: None for points in runs.values() for point in points for key in point} if key != "step"
    ]
    if not keys:
        return
    figure = figures.Figure(figsize=(5 * len(keys), 4), layout="constrained")
    for axes, key in zip(figure.subplots(1, len(keys), squeeze=False)[0], keys, strict=True):
        axes.set(
            xlabel="step", ylabel=key if key == "loss" else f"{key}, dB", yscale="log" if key == "loss" else "linear"
        )
        for number, (name, points) in enumerate(runs.items()):
            if found := [(point["step"], point[key]) for point in points if key in point]:
                axes.plot(*zip(*found, strict=True), label=name.replace("$", r"\$"), color=f"C{number}")
                if key != "loss":
                    axes.plot(*max(found, key=lambda point: point[1]), "*", color=f"C{number}")
    if len(runs) > 1:
        axes.legend(fontsize="small")
    with atomic_write(path, overwrite=True) as file:
        figure.savefig(file, format="png")
