"""Working through many files. Each is decoded while the network and the encoder work on the one before."""

import logging
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass, field, replace
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Generic, NamedTuple, TypeVar

from rawlift.errors import InputError, ModelError, OutputError
from rawlift.pipeline.capture import Capture, Options, read_capture
from rawlift.pipeline.jobs import Job, Source, plan_jobs
from rawlift.pipeline.outputs import PICTURE_FORMATS, Output, format_of
from rawlift.pipeline.team import Team

if TYPE_CHECKING:
    from rawlift.files.pictures import Picture
    from rawlift.models.network import RawNetwork, RGBNetwork

T = TypeVar("T")
Progress = Callable[[float], None]
_PATIENCE = 0.05  # Seconds.


class Engine(NamedTuple):
    """Which network to run, and where."""

    model: str | None
    scale: int | None = None
    device: str | None = None
    threads: int | None = None


@dataclass
class Summary:
    written: list[Path] = field(default_factory=list)
    present: list[Path] = field(default_factory=list)  # Outputs that were there already.
    errors: list[str] = field(default_factory=list)

    def add(self, other: "Summary") -> None:
        self.written += other.written
        self.present += other.present
        self.errors += other.errors


@dataclass(frozen=True)
class Batch(Generic[T]):
    jobs: Sequence[Job]
    overwrite: bool
    load: Callable[[], object]
    """Loads PyTorch and the network, which is put off until there is work for them."""
    read: Callable[[Job], T]
    write: Callable[[Job, T, Team, Progress], None]

    def run(self, team: Team, progress: Callable[[str, float], None]) -> Summary:
        """Write this process's share of the missing outputs, going on past bad files."""
        summary, jobs = Summary(), []
        # Shares are dealt before anything is skipped, so that processes which start at different times agree on them.
        for job in self.jobs[team.rank :: team.size]:
            if job.target.is_file() and not self.overwrite:
                summary.present.append(job.target)
            else:
                jobs.append(job)

        def advance(number: int, done: float) -> None:
            count = f" ({number + 1} of {len(jobs)})" * (len(jobs) > 1)
            progress(jobs[number].source.name + count, (number + done) / len(jobs))

        for number, (job, reading) in enumerate(self._read_ahead(jobs)):
            advance(number, 0)
            # A bad header shows at once, and needs no PyTorch. Otherwise it loads while the first file is being read.
            if not (wait([reading], _PATIENCE).done and isinstance(reading.exception(), InputError)):
                self.load()
            try:
                self.write(job, reading.result(), team, partial(advance, number))
                summary.written.append(job.target)
            except (InputError, OutputError, ModelError) as error:
                summary.errors.append(str(error))
            except MemoryError:
                summary.errors.append(f"{job.source}: there is not enough memory for it")
        return summary

    def _read_ahead(self, jobs: Sequence[Job]) -> Iterator[tuple[Job, Future[T]]]:
        # A thread, because forking after LibRaw's OpenMP has run would hang.
        with ThreadPoolExecutor(1) as reader:
            readings = (reader.submit(self.read, job) for job in jobs)
            upcoming = next(readings, None)
            for job in jobs:
                assert upcoming
                current, upcoming = upcoming, next(readings, None)
                yield job, current


def develop_batch(
    sources: Sequence[Source], destination: Path | None, options: Options, output: Output, engine: Engine
) -> Batch[Capture]:
    noted = set()

    @cache
    def load() -> "RawNetwork":
        from rawlift.models.store import resolve_raw

        return resolve_raw(engine.model or "fast", engine.scale)

    def write(job: Job, capture: Capture, team: Team, progress: Progress) -> None:
        from rawlift.pipeline.develop import Developed

        for note in capture.frame.notes if job.source not in noted else ():  # Once for all the frames of a dump.
            logging.getLogger("rawlift").warning("%s: %s", job.source, note)
        noted.add(job.source)
        developed = Developed(capture, load(), team.device(engine.device), team.threads(engine.threads))
        developed.write(job.target, output, progress)

    scale = engine.scale or (load().scale if sources and engine.model != "fast" else 1)
    jobs = plan_jobs(sources, destination, lambda _: output.format, scale)
    return Batch(jobs, output.overwrite, load, lambda job: read_capture(job.source, options, job.frame), write)


def upscale_batch(
    sources: Sequence[Source],
    destination: Path | None,
    kind: str | None,
    overwrite: bool,
    strip_location: bool,
    engine: Engine,
) -> "Batch[Picture]":
    """With no `kind`, each output is of its source's. With no model, a lossy file gets the weights for JPEGs."""
    from rawlift.files.pictures import read_picture

    @cache
    def load(name: str = engine.model or "cfat-tiny") -> "RGBNetwork":
        from rawlift.models.store import resolve_rgb

        return resolve_rgb(name, engine.scale)

    def write(job: Job, picture: "Picture", team: Team, progress: Progress) -> None:
        from rawlift.pipeline.upscale import write_upscaled

        write_upscaled(
            replace(picture, metadata=picture.metadata.without_location()) if strip_location else picture,
            job.source,
            job.target,
            format_of(job.target, PICTURE_FORMATS),
            load("cfat-tiny-jpeg") if picture.look.lossy and not engine.model else load(),
            overwrite=overwrite,
            device=team.device(engine.device),
            threads=team.threads(engine.threads),
            progress=progress,
        )

    scale = engine.scale or (load().scale if sources and engine.model else 2)
    jobs = plan_jobs(
        sources, destination, lambda path: kind or PICTURE_FORMATS.get(path.suffix[1:].lower(), "png"), scale
    )
    return Batch(jobs, overwrite, load, lambda job: read_picture(job.source), write)
