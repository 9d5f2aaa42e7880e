"""Folders of clean photos, in the layouts that the published sets come in."""

import re
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rawlift.errors import InputError, need
from rawlift.files.pictures import PHOTO_SUFFIXES, read_photo

_REDUCED = re.compile(r"(^|[/_-])LR($|[/_-]|bi)")  # LR_bicubic/X2/0001x2, LRbicx2/baby, img_001_SRF_2_LR.
_OTHER_METHOD = re.compile(r"_SRF_\d_(?!HR|LR)")
_DECORATION = re.compile(r"(_SRF_\d_[HL]R|(_LRBI)?_?x\d|_HR)$", re.IGNORECASE)


class Entry(NamedTuple):
    path: Path
    small: Path | None = None
    """A ready-made bicubic reduction."""


class Photo(NamedTuple):
    name: str
    pixels: NDArray[Any]
    """H x W x 3, uint8 or uint16."""
    small: NDArray[Any] | None = None
    linear: bool = False
    """In a camera's own RGB, not sRGB."""
    camera: tuple[NDArray[np.float32], NDArray[np.float32]] | None = None
    """That camera's matrix from XYZ and its three gains, if they are known."""


def find_photos(folder: str | Path) -> list[Path]:
    """Every photo under `folder`, sorted, without hidden files and folders."""
    if not Path(folder).is_dir():
        raise InputError(f"{folder}: no such folder")
    return sorted(
        path
        for path in Path(folder).rglob("*")
        if (path.suffix.lower() in PHOTO_SUFFIXES or (path.suffix == ".mat" and path.stem != "metadata"))
        and path.is_file()
        and not any(part.startswith(".") for part in path.relative_to(folder).parts)
    )


def find_set(folder: Path, scale: int) -> list[Entry]:
    """The full-size photos of a set, each with its reduction if the set or a folder beside it has one."""
    names = {path: path.relative_to(folder).with_suffix("").as_posix() for path in find_photos(folder)}
    reduced = [path for path, name in names.items() if _REDUCED.search(name)]
    full = [path for path, name in names.items() if not _REDUCED.search(name) and not _OTHER_METHOD.search(name)]
    # Where a set keeps its photos in several forms, the first of these counts.
    for form in (r"\.mat$", f"image_SRF_{max(scale, 2)}/", "/GTmod12/", "/HR/"):
        full = [path for path in full if re.search(form, f"/{path.relative_to(folder).as_posix()}")] or full
    if not full:
        raise InputError(f"{folder}: holds no {'full-size ' * bool(names)}photos")
    parts = {part for path in full for part in path.relative_to(folder).parts if re.search("_(train|valid)_HR$", part)}
    if len({part.split("_")[-2] for part in parts}) > 1:
        raise InputError(f"{folder}: holds both {' and '.join(sorted(parts))}; name one of them")
    home = folder.resolve()
    beside = home.with_name(f"{re.sub('HR$', '', home.name)}{'' if home.name.endswith('HR') else '_'}LR_bicubic")
    reduced += find_photos(beside) if not reduced and beside.is_dir() else []
    wanted = re.compile(f"(x|SRF_){scale}($|[/_])", re.IGNORECASE)
    tails = {path: "/".join(path.with_suffix("").parts[-3:]) for path in reduced}
    small = {_key(path): path for path, tail in tails.items() if wanted.search(tail) and "unknown" not in tail}
    return [Entry(path, small.get(_key(path))) for path in full]


def pair_folders(folder: Path, reductions: Path, scale: int) -> list[Entry]:
    """The photos of one folder, with those of the same names in another."""
    small, entries = dict[str, Path](), find_set(folder, scale)
    for path in find_photos(reductions):
        if small.setdefault(_key(path), path) != path:
            raise InputError(f"{path}: {small[_key(path)]} is of the same photo; name the folder of one scale")
    for entry in entries:
        if _key(entry.path) not in small:
            raise InputError(f"{entry.path}: has no partner in {reductions}")
    return [Entry(entry.path, small[_key(entry.path)]) for entry in entries]


def _key(path: Path) -> str:
    return _DECORATION.sub("", path.stem)


def read_entry(entry: Entry, scale: int) -> Photo:
    if entry.path.suffix == ".mat":
        return _read_pixel_shift(entry.path)
    pixels, small = read_photo(entry.path), None if entry.small is None else read_photo(entry.small)
    if small is not None and not all(
        0 <= a - scale * b < 12 for a, b in zip(pixels.shape[:2], small.shape, strict=False)
    ):
        raise InputError(f"{entry.small}: is not {scale} times smaller than {entry.path}")
    return Photo(entry.path.name, pixels, small)


def _read_mat(path: Path) -> dict[str, Any]:
    reader = need("scipy.io", "research")
    try:
        return reader.loadmat(path, simplify_cells=True)
    except Exception as error:  # It raises all kinds on damaged files.
        raise InputError(f"{path}: cannot be read as a MATLAB file of version 7 or earlier: {error}") from error


def _read_pixel_shift(path: Path) -> Photo:
    """PixelShift200: four planes of 14 bits. The camera is described in the file, or in a metadata.mat near it."""
    contents = _read_mat(path)
    planes = [value for value in contents.values() if getattr(value, "shape", ())[2:] == (4,)]
    if len(planes) != 1:
        raise InputError(f"{path}: does not hold one array of H x W x 4, as PixelShift200's files do")
    counts = planes[0].astype(np.float32) * (65535 / 16383)
    pixels = np.dstack([counts[..., 0], counts[..., 1:3].mean(2), counts[..., 3]]).clip(0, 65535).round()
    known = [value for value in contents.values() if isinstance(value, dict) and "colormatrix" in value]
    for table in (folder / "metadata.mat" for folder in path.resolve().parents[:3]):
        cameras = _read_mat(table).get("metadatas", {}) if not known and table.is_file() else {}
        known += [camera for name, camera in cameras.items() if f"{path.stem}_".startswith(f"{name}_")]
    try:
        matrix = known and np.array(known[0]["colormatrix"], np.float32).reshape(3, 3)
        gains = known and np.array([known[0]["red_gain"], 1, known[0]["blue_gain"]], np.float32)
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path}: its metadata lacks a colormatrix, red_gain or blue_gain") from error
    return Photo(path.name, pixels.astype(np.uint16), linear=True, camera=(matrix, gains) if known else None)  # type: ignore[arg-type]
