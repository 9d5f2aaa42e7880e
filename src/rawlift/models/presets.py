"""The papers' networks, by name."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal

from rawlift.errors import ModelError, UsageError, require
from rawlift.models.cfat import CFAT
from rawlift.models.cfat_config import CFATConfig
from rawlift.models.config import Config, Group
from rawlift.models.uddsformer import UDDSFormer


def task_groups(scale: int, demosaic: bool = True, middle: Sequence[tuple[str, bool]] = ()) -> tuple[Group, ...]:
    """The paper's twelve blocks, arranged for a task.

    `middle` names the intermediate predictions: "raw" or "rgb", and whether at full size.
    """
    last: Literal["raw"] | None = None if demosaic else "raw"
    first, second = Group(factor=scale), Group(factor=2 if demosaic else 1, predicts=last)  # type: ignore[arg-type]
    require(not {("raw", True), ("rgb", False)} <= set(middle), "raw and lr_rgb cannot both be intermediate")
    if ("rgb", False) in middle:
        first, second = Group(factor=2, predicts="rgb"), first
    elif ("raw", True) in middle:
        first = replace(first, predicts="raw")
    if ("raw", False) in middle:
        return Group("aaa", factor=1, predicts="raw"), replace(first, units="aaa"), second
    return first, second


def _enlarging(*middle: tuple[str, bool], **changes: Any) -> dict[int, Config | CFATConfig]:
    return {scale: Config(task_groups(scale, middle=middle), **changes) for scale in (2, 4)}


def _cfat(**changes: Any) -> dict[int, Config | CFATConfig]:
    return {scale: CFATConfig(scale, **changes) for scale in (2, 3, 4)}


PRESETS: dict[str, dict[int, Config | CFATConfig]] = {
    "uddsformer-v1": {1: Config(task_groups(1, demosaic=False))},
    "uddsformer-v2": _enlarging(noise="none"),
    "uddsformer-v3": {1: Config(task_groups(1))},
    "uddsformer-v4": _enlarging(),
    "uddsformer-p1": _enlarging(("raw", False), ("rgb", False)),
    "uddsformer-p2": _enlarging(("rgb", False)),
    "uddsformer-p3": _enlarging(("raw", False)),
    "uddsformer-p4": _enlarging(),
    "cfat": _cfat(),
    "cfat-s": _cfat(width=144),
    "cfat-l": _cfat(groups="dsdsdsds"),
    "cfat-r": _cfat(groups="dsd"),
}


def build(config: Config | CFATConfig) -> UDDSFormer | CFAT:
    return CFAT(config) if isinstance(config, CFATConfig) else UDDSFormer(config)


def create_model(name: str, scale: int | None = None, **changes: Any) -> UDDSFormer | CFAT:
    """An untrained network, at its smallest scale unless told otherwise. `changes` replace fields of its config."""
    if name not in PRESETS:
        raise ModelError(f"{name}: no such architecture; there are {', '.join(PRESETS)}")
    configs = PRESETS[name]
    if scale is not None and scale not in configs:
        raise ModelError(f"{name}: no scale {scale}; it has {' and '.join(map(str, configs))}")
    config = configs[scale or min(configs)]
    if unknown := changes.keys() - vars(config).keys():
        raise UsageError(f"{name} has no setting {min(unknown)!r}")
    return build(replace(config, **changes))
