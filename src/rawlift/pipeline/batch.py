"""Developing many files. Each is decoded while the network and the encoder work on the one before."""

import logging
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING

from rawlift.errors import InputError, ModelError, OutputError
from rawlift.pipeline.capture import Capture, Options, read_capture
from rawlift.pipeline.jobs import Job, Source, plan_jobs
from rawlift.pipeline.outputs import Output
from rawlift.pipeline.team import Team

if TYPE_CHECKING:
    from rawlift.models.uddsformer import UDDSFormer

_PATIENCE = 0.05  # Seconds.


@dataclass
class Engine:
    """Which network to run, and where. PyTorch is loaded only once there is work for it."""

    model: str
    scale: int | None = None
    device: str | None = None
    threads: int | None = None

    @cached_property
    def network(self) -> "UDDSFormer":
        from rawlift.models.store import resolve_model

        return resolve_model(self.model, self.scale)


@dataclass
class Summary:
    written: list[Path] = field(default_factory=list)
    present: list[Path] = field(default_factory=list)  # Outputs that were there already.
    errors: list[str] = field(default_factory=list)

    def add(self, other: "Summary") -> None:
        self.written += other.written
        self.present += other.present
        self.errors += other.errors


def run_batch(
    sources: Sequence[Source],
    destination: Path | None,
    options: Options,
    output: Output,
    engine: Engine,
    team: Team,
    progress: Callable[[str, float], None],
) -> Summary:
    """Write this process's share of the missing outputs, going on past bad files."""
    summary = Summary()
    if not sources:
        return summary
    scale = engine.scale or (1 if engine.model == "fast" else engine.network.scale)
    # Shares are dealt before anything is skipped, so that processes which start at different times agree on them.
    share = plan_jobs(sources, destination, output.format, scale)[team.rank :: team.size]
    jobs = []
    for job in share:
        if job.target.is_file() and not output.overwrite:
            summary.present.append(job.target)
        else:
            jobs.append(job)

    def advance(number: int, done: float) -> None:
        count = f" ({number + 1} of {len(jobs)})" * (len(jobs) > 1)
        progress(jobs[number].source.name + count, (number + done) / len(jobs))

    noted = None
    for number, (job, reading) in enumerate(_read_ahead(jobs, options)):
        advance(number, 0)
        # A bad header shows at once, and needs no PyTorch. Otherwise it loads while the first file is being read.
        if wait([reading], _PATIENCE).done and isinstance(failure := reading.exception(), InputError):
            summary.errors.append(str(failure))
            continue
        from rawlift.pipeline.develop import Developed

        network = engine.network
        try:
            capture = reading.result()
            for note in capture.frame.notes if job.source != noted else ():  # Once for all the frames of a dump.
                logging.getLogger("rawlift").warning("%s: %s", job.source, note)
            noted = job.source
            developed = Developed(capture, network, team.device(engine.device), team.threads(engine.threads))
            developed.write(job.target, output, partial(advance, number))
            summary.written.append(job.target)
        except (InputError, OutputError, ModelError) as error:
            summary.errors.append(str(error))
        except MemoryError:
            summary.errors.append(f"{job.source}: there is not enough memory for it")
    return summary


def _read_ahead(jobs: Sequence[Job], options: Options) -> Iterator[tuple[Job, Future[Capture]]]:
    # A thread, because forking after LibRaw's OpenMP has run would hang.
    with ThreadPoolExecutor(1) as reader:
        readings = (reader.submit(read_capture, job.source, options, job.frame) for job in jobs)
        upcoming = next(readings, None)
        for job in jobs:
            assert upcoming
            current, upcoming = upcoming, next(readings, None)
            yield job, current
