"""Safetensors files with a versioned JSON description. Nothing in them is ever executed."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from rawlift.errors import ModelError
from rawlift.files.atomic import atomic_write

Arrays = dict[str, NDArray[Any]]
_VERSION = 1


def _digest(arrays: Arrays, text: str) -> str:
    digest = hashlib.sha256(text.encode())
    for name in sorted(arrays):
        digest.update(name.encode() + arrays[name].tobytes())
    return digest.hexdigest()


def write_tensors(path: Path, kind: str, arrays: Arrays, description: Mapping[str, Any]) -> None:
    """Replace `path`, whole or not at all."""
    arrays, text = (
        {name: np.require(array, requirements="C") for name, array in arrays.items()},
        json.dumps(description),
    )
    metadata = {"format": f"rawlift {kind}", "version": str(_VERSION), "description": text}
    with atomic_write(path, overwrite=True) as file:
        file.write(save(arrays, metadata | {"sha256": _digest(arrays, text)}))


def read_tensors(path: Path, kind: str) -> tuple[Arrays, dict[str, Any]]:
    if not path.is_file():
        raise ModelError(f"{path}: no such file")
    try:
        with safe_open(path, "numpy") as file:
            metadata = file.metadata() or {}
            if metadata.get("format") != f"rawlift {kind}":
                raise ModelError(f"{path}: is not a rawlift {kind} file")
            if metadata.get("version") != str(_VERSION):
                raise ModelError(f"{path}: has format version {metadata.get('version')}, which needs a newer rawlift")
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        if metadata["sha256"] != _digest(arrays, metadata["description"]):
            raise ModelError(f"{path}: is damaged: its checksum does not match")
        return arrays, dict(json.loads(metadata["description"]))
    except (SafetensorError, OSError, KeyError, TypeError, ValueError) as error:
        raise ModelError(f"{path}: cannot be read as a rawlift {kind} file: {error}") from error
