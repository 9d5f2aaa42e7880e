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
    draft = path.parent / f".rawlift-{secrets.token_hex(6)}.part"
    try:
        check_free(path, overwrite)
        path.parent.mkdir(parents=True, exist_ok=True)
        with draft.open("x+b") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        check_free(path, overwrite)  # It may have appeared while we were writing.
        draft.replace(path)
    except OSError as error:
        raise OutputError(f"{path}: cannot be written: {error.strerror or error}") from error
    finally:
        with suppress(OSError):
            draft.unlink()


def check_free(path: Path, overwrite: bool) -> None:
    """Refuse a name that is taken, before the work starts."""
    if path.exists() and not path.is_file():
        raise OutputError(f"{path}: is a folder or a device, not a file")
    if not overwrite and os.path.lexists(path):
        raise OutputError(f"{path}: already exists (--overwrite replaces it)")
