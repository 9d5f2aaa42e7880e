"""Writing a file whole or not at all."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from rawlift.errors import OutputError


@contextmanager
def atomic_write(path: str | Path, *, overwrite: bool) -> Iterator[BinaryIO]:
    """Yield a hidden file beside `path` that takes its name when the block succeeds. Folders are made as needed."""
    path = Path(path)
    taken = OutputError(f"{path}: already exists (--overwrite replaces it)")
    draft = path.parent / f".rawlift-{secrets.token_hex(6)}.part"
    try:
        if path.exists() and not path.is_file():
            raise OutputError(f"{path}: is a folder or a device, not a file")
        if not overwrite and os.path.lexists(path):
            raise taken
        path.parent.mkdir(parents=True, exist_ok=True)
        with draft.open("x+b") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        if not overwrite and os.path.lexists(path):  # It appeared while we were writing.
            raise taken
        draft.replace(path)
    except OSError as error:
        raise OutputError(f"{path}: cannot be written: {error.strerror or error}") from error
    finally:
        with suppress(OSError):
            draft.unlink()
