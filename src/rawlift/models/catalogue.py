"""The shipped weights. Listing them needs no PyTorch."""

from pathlib import Path
from typing import Any

from rawlift.errors import ModelError
from rawlift.files.tensors import read_tensors

_FOLDER = Path(__file__).parent / "weights"
FAMILIES = {"fast": (1, 2, 4), "best": (1, 2, 4), "cfat-tiny": (2, 3, 4), "cfat-tiny-jpeg": (2, 3, 4)}


def shipped() -> dict[str, Path]:
    return {path.stem: path for path in sorted(_FOLDER.glob("*.safetensors"))}


def member(name: str) -> str:
    """A family's smallest scale, or else the name itself."""
    return f"{name.lower()}-x{FAMILIES[name.lower()][0]}" if name.lower() in FAMILIES else name


def find_weights(name: str | Path) -> Path:
    """The file that a shipped name or a path stands for."""
    if isinstance(name, str) and name.lower() in shipped():
        return shipped()[name.lower()]
    if not Path(name).is_file():
        raise ModelError(f"{name}: is neither a file nor a shipped model ({', '.join(shipped())})")
    return Path(name)


def describe_weights(name: str | Path) -> dict[str, Any]:
    """The name, size, architecture and training record of a weights file."""
    path = find_weights(name)
    arrays, description = read_tensors(path, "weights")
    return {"name": path.stem, "parameters": sum(array.size for array in arrays.values()), **description}
