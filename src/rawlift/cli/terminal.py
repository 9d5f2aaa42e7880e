"""Messages and the progress bar. Both go to stderr, and text from users is never taken for markup or escape codes."""

import logging
import os
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, redirect_stderr
from pathlib import Path


def printable(text: str) -> str:
    """One line, with control characters and undecodable bytes spelt out."""
    return "".join(char if char.isprintable() or char == "\u3000" else ascii(char)[1:-1] for char in text)


def say(text: str) -> None:
    print(printable(text), file=sys.stderr)


class _Handler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say(record.getMessage())


@contextmanager
def showing_log() -> Iterator[None]:
    logger, handler = logging.getLogger("rawlift"), _Handler()
    level = logger.level
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    logging.getLogger("tifffile").setLevel(logging.CRITICAL)  # It logs the faults that we report.
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="PIL")  # Of large pictures, and of tags that we read ourselves.
            yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)


@contextmanager
def muting_native_code() -> Iterator[None]:
    """Keep stderr for Python. LibRaw prints its own line for the faults that we report."""
    sys.stderr.flush()
    with (
        os.fdopen(os.dup(2), "w", 1, sys.stderr.encoding, "backslashreplace") as ours,
        Path(os.devnull).open("wb") as nowhere,
        redirect_stderr(ours),
    ):
        os.dup2(nowhere.fileno(), 2)
        try:
            yield
        finally:
            os.dup2(ours.fileno(), 2)


@contextmanager
def progress_bar(shown: bool = True) -> Iterator[Callable[[str, float], None]]:
    """Yield a function that takes a label and the share that is done. The bar appears on a terminal only."""
    if not (shown and sys.stderr.isatty()):
        yield lambda label, share: None
        return
    from rich import progress
    from rich.console import Console

    columns = progress.TextColumn("{task.description}", markup=False), *progress.Progress.get_default_columns()[1:]
    with progress.Progress(*columns, console=Console(stderr=True), transient=True, speed_estimate_period=600) as bar:
        task = bar.add_task("Starting", total=1)
        yield lambda label, share: bar.update(task, description=printable(label), completed=share)


def print_table(rows: Sequence[Sequence[str]], left: int) -> None:
    """To stdout. The first `left` columns are flush left, and the others flush right."""
    cells = [list(map(printable, row)) for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        print(*(f"{cell:{'<' if i < left else '>'}{widths[i]}}" for i, cell in enumerate(row)), sep="  ")
