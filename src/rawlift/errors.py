"""The errors that rawlift raises on purpose. Each message is one line that names the cause."""

from importlib import import_module
from typing import Any


class RawliftError(Exception):
    """Base of every error that bad input or a bad environment can cause."""


class UsageError(RawliftError, ValueError):
    """An argument, recipe or setting is wrong."""


class InputError(RawliftError):
    """An input file is missing, damaged or of a kind that rawlift does not handle."""


class OutputError(RawliftError):
    """An output file cannot be written."""


class ModelError(RawliftError):
    """A model is unknown or damaged, or gave no usable result."""


def require(holds: bool, rule: str) -> None:
    if not holds:
        raise UsageError(rule)


def need(module: str, extra: str) -> Any:
    """A module that comes with one of rawlift's extras."""
    try:
        return import_module(module)
    except ImportError as error:
        raise UsageError(f"this needs {module.partition('.')[0]}: pip install 'rawlift[{extra}]'") from error
