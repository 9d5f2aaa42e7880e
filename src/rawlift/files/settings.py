"""TOML files, read into validated dataclasses."""

import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

from pydantic import TypeAdapter, ValidationError

from rawlift.errors import UsageError

T = TypeVar("T")


def read_toml(path: str | Path) -> dict[str, Any]:
    try:
        return tomllib.loads(Path(path).read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise UsageError(f"{path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise UsageError(f"{path}: is not UTF-8 text; save it as UTF-8") from error
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{path}: is not valid TOML: {error}") from error


def read_settings(path: str | Path, cls: type[T]) -> T:
    """Read a TOML file into the dataclass `cls`. Any fault is a `UsageError` that names the file and the key."""
    values = read_toml(path)
    try:
        return validate_settings(values, cls)
    except UsageError as error:
        raise UsageError(f"{path}: {error}") from error


def validate_settings(values: Mapping[str, Any], cls: type[T]) -> T:
    """Build the dataclass `cls` from plain values, refusing unknown keys at any depth."""
    try:
        return TypeAdapter(cls).validate_python(values, extra="forbid")
    except ValidationError as error:
        # A misspelt key is also a missing one, and the misspelling is the cause.
        unknown = ("unexpected_keyword_argument", "extra_forbidden")
        fault = min(error.errors(), key=lambda fault: fault["type"] not in unknown)
        key = ".".join(map(str, fault["loc"]))
        if fault["type"] in unknown:
            raise UsageError(f"unknown key {key!r}") from error
        if fault["type"] == "missing":
            raise UsageError(f"the key {key!r} is missing") from error
        reason = fault["msg"].removeprefix("Value error, ")
        shown = "" if isinstance(fault["input"], dict) else f" = {fault['input']!r}"
        raise UsageError(f"{key}{shown}: {reason}" if key else reason) from error
