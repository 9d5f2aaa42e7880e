"""From the files, folders and patterns that a user names to a list of sources, each with an output of its own."""

import glob
import mmap
import os
import re
from collections.abc import Callable, Iterator, Sequence
from itertools import takewhile
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from rawlift.errors import InputError, UsageError
from rawlift.files.metadata import SOFTWARE
from rawlift.files.sources import frame_indices, suffixes
from rawlift.files.tiff import Code, Tiff
from rawlift.pipeline.outputs import PICTURE_FORMATS, names_file

if TYPE_CHECKING:
    from rawlift.files.sensors import Sensor

_OUR_NAME = re.compile(r".*-rawlift(-x\d)?")
_UPSCALED_NAME = re.compile(r".*-(png|jpe?g|tiff?|webp|bmp|p[pg]m|avif)-rawlift-x\d", re.IGNORECASE)


class Source(NamedTuple):
    path: Path
    root: Path  # Folders between this one and the file are repeated in an output folder.
    frame: int | None = None  # In a dump that holds several.


class Job(NamedTuple):
    source: Path
    frame: int | None
    target: Path


def _find(
    inputs: Sequence[str], recursive: bool, wanted: frozenset[str], kind: str, is_ours: Callable[[Path], object]
) -> tuple[dict[Path, Source], list[str]]:
    """Each file once, by its real path, in an order that does not depend on what has been done; and the errors."""
    files: dict[Path, Source] = {}
    errors = []
    for name in inputs:
        try:
            found = list(_expand(name, recursive, wanted))
        except OSError as error:
            errors.append(f"{error.filename}: {error.strerror}")
            continue
        if not found:
            within = " (--recursive looks in subfolders)" if Path(name).is_dir() and not recursive else ""
            errors.append(f"{name}: no {kind} found{within}")
        for source in found:
            # A shell expands patterns itself, so our outputs are passed over unless one is the only input.
            if (len(inputs) == 1 and source.path == Path(name)) or not is_ours(source.path):
                files.setdefault(Path(os.path.realpath(source.path)), source)
    return files, errors


def find_pictures(inputs: Sequence[str], recursive: bool) -> tuple[list[Source], list[str]]:
    wanted = frozenset(f".{extension}" for extension in PICTURE_FORMATS)
    files, errors = _find(inputs, recursive, wanted, "pictures", lambda path: _UPSCALED_NAME.fullmatch(path.stem))
    return list(files.values()), errors


def find_sources(
    inputs: Sequence[str], recursive: bool, sensor: "Sensor | None", dark_frame: Path | None
) -> tuple[list[Source], list[str]]:
    """Each frame of the RAW files and dumps, and the inputs' errors."""
    files, errors = _find(inputs, recursive, suffixes(sensor), "RAW files", _is_ours)
    if dark_frame and len(files) > 1:
        files.pop(Path(os.path.realpath(dark_frame)), None)
    sources = []
    for source in files.values():
        try:
            indices = frame_indices(source.path, sensor)
            numbered = len(indices) > 1 or (sensor and sensor.frames)
            sources += [source._replace(frame=index) for index in indices] if numbered else [source]
        except InputError as error:
            errors.append(str(error))
    return sources, errors


def plan_jobs(
    sources: Sequence[Source], output: Path | None, extension: Callable[[Path], str], scale: int
) -> list[Job]:
    """An output keeps its source's extension in its name, so that a.CR2 and a.dng never meet."""
    if output and names_file(output):
        if len(sources) > 1:
            raise UsageError(f"{output}: one file cannot hold {len(sources)} pictures; give -o a folder")
        return [Job(source.path, source.frame, output) for source in sources]

    def plan(source: Source) -> Job:
        path = source.path
        frame = "" if source.frame is None else f"{source.frame:05}"
        parts = path.stem, path.suffix[1:], frame, "rawlift", f"x{scale}" * (scale > 1)
        folder = output / os.path.relpath(path.parent, source.root) if output else path.parent
        return Job(path, source.frame, folder / f"{'-'.join(filter(None, parts))}.{extension(path)}")

    jobs = [plan(source) for source in sources]
    if len({job.target for job in jobs}) < len(jobs):  # The same name in two folders.
        root = Path(os.path.commonpath([os.path.abspath(source.root) for source in sources]))  # noqa: PTH100
        jobs = [plan(source._replace(root=root)) for source in sources]
    owners: dict[Path, Job] = {}
    for job in jobs:
        if owners.setdefault(job.target, job) != job:
            raise UsageError(f"{owners[job.target].source} and {job.source} would both become {job.target}; rename one")
    return jobs


def _expand(name: str, recursive: bool, wanted: frozenset[str]) -> Iterator[Source]:
    path = Path(name)
    if path.is_dir():
        yield from (Source(file, path) for file in _walk(path, recursive, wanted))
    elif path.exists() or not glob.has_magic(name):
        yield Source(path, path.parent)
    else:
        root = Path(*takewhile(lambda part: not glob.has_magic(part), path.parts))
        # Each letter outside brackets matches either case.
        pattern = re.sub(
            r"\[.+?\]|([A-Za-z])",
            lambda found: f"[{found[1].lower()}{found[1].upper()}]" if found[1] else found[0],
            str(path.relative_to(root)),
        )
        for match in sorted(root / match for match in glob.glob(pattern, root_dir=root, recursive=True)):  # noqa: PTH207
            if match.is_dir():
                yield from (Source(file, root) for file in _walk(match, recursive, wanted))
            elif match.suffix.lower() in wanted | {path.suffix.lower()}:
                yield Source(match, root)


def _walk(folder: Path, recursive: bool, wanted: frozenset[str]) -> Iterator[Path]:
    for path in sorted(folder.iterdir()):
        if path.name.startswith("."):
            continue
        if not path.is_dir():
            if path.suffix.lower() in wanted:
                yield path
        elif recursive and not path.is_symlink() and os.access(path, os.R_OK | os.X_OK):
            yield from _walk(path, recursive, wanted)


def _is_ours(path: Path) -> bool:
    """By its name or, if it was named by hand, by the program that its header names."""
    if _OUR_NAME.fullmatch(path.stem):
        return True
    if path.suffix.lower() not in (".dng", ".tif", ".tiff") or not path.is_file():
        return False
    try:
        with path.open("rb") as file:
            root = Tiff(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)).root  # type: ignore[arg-type]
    except (OSError, ValueError):
        return False
    return root.text(Code.Software) == SOFTWARE and root.integer(Code.SamplesPerPixel) == 3
