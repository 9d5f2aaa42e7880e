"""Orders a recorded network so that its rows stay in cache.

Calls that need no neighbours of each other's results form a stage, which runs on one small chunk at a time:
a whole attention block is one stage. A stage runs a band of rows as soon as they can be computed, so the
maps between stages keep only the few rows that are still needed.
"""

from dataclasses import dataclass, field

from rawlift.ops.cpu.rows import BAND
from rawlift.ops.graph import Node, calls_behind


@dataclass(eq=False)
class Stage:
    scale: int
    nodes: list[Node] = field(default_factory=list)
    shift: int | None = None
    """Set if the stage attends: its bands and chunks then follow the windows."""
    needs: dict[Node, int] = field(default_factory=dict)
    """The reach with which it reads each map from outside."""
    whole: bool = False
    """Set if its one call needs whole maps."""


def split_into_stages(*outputs: Node) -> list[Stage]:
    stages: list[Stage] = []
    calls = calls_behind(*outputs)
    # Attention reads eight rows at one stride, which a ring of rows lacks. So its inputs are made in its own stage.
    attending = {each for node, call in calls if call.shift is not None for each in (node, *node.sources)}
    for node, call in calls:
        first, *others = node.sources
        if (
            not stages
            or stages[-1].scale != node.scale
            or call.whole
            or stages[-1].whole
            or (call.reach and first in stages[-1].nodes)
            or (node in attending and stages[-1].shift is not None)
        ):
            stages.append(Stage(node.scale, whole=call.whole))
        stage = stages[-1]
        for source, reach in [(first, call.reach), *((other, 0) for other in others)]:
            if source not in stage.nodes:
                stage.needs[source] = max(reach, stage.needs.get(source, 0))
        stage.nodes.append(node)
        if call.shift is not None:
            stage.shift = call.shift
    return stages


def order_bands(stages: list[Stage], height: int) -> tuple[list[tuple[int, int, int]], dict[Node, int]]:
    """Each band as (stage, top, bottom) in running order, and how many rows each map between stages must keep."""
    maker = {node: index for index, stage in enumerate(stages) for node in stage.nodes}
    links = [
        [(node, maker[node], stage.scale // node.scale, reach) for node, reach in stage.needs.items() if node in maker]
        for stage in stages
    ]
    done, bands = [0] * len(stages), []
    kept = {node: 2 for link in links for node, *_ in link}

    def next_band(index: int) -> tuple[int, int]:
        """How far a stage can run now, and the stage that holds it back."""
        stage, top = stages[index], done[index]
        wanted = min(top + BAND - (0 if stage.shift is None else (top + stage.shift) % BAND), height * stage.scale)
        bottom, blocker = wanted, index
        for node, source, factor, reach in links[index]:
            if done[source] < height * node.scale:
                bottom, blocker = min((bottom, blocker), ((done[source] - reach) * factor, source))
        return (bottom & -2 if stage.shift is None or bottom == wanted else top), blocker

    waiting = [len(stages) - 1]
    while done[-1] < height * stages[-1].scale:  # A stage runs only when a later one waits for it.
        index = waiting[-1]
        top, (bottom, blocker) = done[index], next_band(index)
        if bottom <= top:
            waiting.append(blocker)
            continue
        for node, source, factor, reach in links[index]:
            kept[node] = max(kept[node], done[source] - (top // factor - reach))
        bands.append((index, top, bottom))
        done[index] = bottom
        if len(waiting) > 1:
            waiting.pop()
    return bands, kept
