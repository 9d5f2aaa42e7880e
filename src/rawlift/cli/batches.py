"""What the commands that take many files share."""

import time
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from typer import Exit

from rawlift.cli.terminal import progress_bar, say
from rawlift.errors import OutputError, UsageError

if TYPE_CHECKING:
    from rawlift.pipeline.batch import Batch


def chosen_format(output: Path | None, asked: str | None, formats: Mapping[str, str]) -> str | None:
    """From `--format` and the extension of `-o`, which must agree."""
    from rawlift.pipeline.outputs import format_of, names_file

    kind = asked and formats.get(asked.lower().lstrip("."))
    if asked is not None and not kind:
        raise UsageError(f"the format must be one of {', '.join(dict.fromkeys(formats.values()))}, not {asked!r}")
    if not output or not names_file(output):
        return kind
    if kind not in (None, format_of(output, formats)):
        raise UsageError(f"{output}: its extension does not match --format {kind}")
    return format_of(output, formats)


def run_and_report(batch: "Batch[Any]", output: Path | None, errors: list[str], verb: str, started: float) -> None:
    from rawlift.pipeline.batch import Summary
    from rawlift.pipeline.team import Team

    if output and batch.jobs and output.is_file() and not batch.overwrite:
        raise OutputError(f"{output}: already exists (--overwrite replaces it)")
    team, total = Team.from_environment(), Summary(errors=errors)
    with progress_bar(shown=team.local_rank == 0) as show:
        summary = batch.run(team, show)
    for part in team.gather(summary):
        total.add(part)
    if team.rank:
        return
    written, present, seconds = total.written, total.present, time.perf_counter() - started
    for error in total.errors:
        say(f"rawlift: {error}")
    if len(written) + len(present) + len(total.errors) != 1:
        say(f"{len(written)} {verb}, {len(present)} already there, {len(total.errors)} failed, in {seconds:.1f} s")
    elif written:
        say(f"Wrote {written[0]} in {seconds:.1f} s")
    elif present:
        say(f"{present[0]} is already there (--overwrite replaces it)")
    raise Exit(1 if total.errors else 0)
