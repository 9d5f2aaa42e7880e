"""Tables for spreadsheets."""

import csv
import io
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from rawlift.files.atomic import atomic_write


def _inert(value: Any) -> Any:
    """A spreadsheet would run text that starts like a formula."""
    return f"'{value}" if isinstance(value, str) and value.lstrip().startswith(tuple("=+-@")) else value


def write_csv(path: Path, rows: Sequence[Mapping[str, Any]], overwrite: bool) -> None:
    """A row may lack some columns."""
    writer = csv.DictWriter(text := io.StringIO(), list({key: None for row in rows for key in row}))
    writer.writeheader()
    writer.writerows({key: _inert(value) for key, value in row.items()} for row in rows)
    with atomic_write(path, overwrite=overwrite) as file:
        file.write(text.getvalue().encode(errors="backslashreplace"))
