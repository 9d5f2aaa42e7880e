"""Decoded photos: in memory or, when they would not fit, in a file that is mapped into it."""

import hashlib
import itertools
import json
import logging
import math
import os
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from rawlift.errors import InputError
from rawlift.files.atomic import atomic_write
from rawlift.files.datasets import Entry, Photo, read_entry

_MEMORY_BYTES = 2**31


def _decoded(entries: Sequence[Entry], scale: int) -> Iterator[Photo]:
    """sRGB is cut to 8 bits."""
    workers = min(os.cpu_count() or 1, 16)
    with ThreadPoolExecutor(workers) as pool:
        for first in range(0, len(entries), 2 * workers):
            for photo in pool.map(lambda entry: read_entry(entry, scale), entries[first : first + 2 * workers]):
                pixels, small = (
                    x if x is None or photo.linear or x.itemsize == 1 else (x >> 8).astype(np.uint8)
                    for x in (photo.pixels, photo.small)
                )
                yield photo._replace(pixels=pixels, small=small)  # type: ignore[arg-type]


def load_photos(entries: Sequence[Entry], scale: int, folder: Path) -> list[Photo]:
    """Every file is decoded, so a damaged one shows now. A cache goes into `folder`, and later runs reuse it."""
    files = [(str(path.resolve()), path.stat().st_size, path.stat().st_mtime_ns) for e in entries for path in e if path]
    cache = folder / f"photos-{hashlib.sha256(json.dumps(files).encode()).hexdigest()[:16]}.cache"
    if not cache.exists():
        photos, size, coming = [], 0, _decoded(entries, scale)
        for photo in coming:
            photos.append(photo)
            if (size := size + photo.pixels.nbytes) > _MEMORY_BYTES:
                break
        else:
            return photos
        logging.getLogger("rawlift").info("The photos are too many for memory. Decoding them into %s", cache)
        _write_cache(cache, itertools.chain(photos, coming))
    return _map_cache(cache)


def _write_cache(path: Path, photos: Iterable[Photo]) -> None:
    """The pixels, then a JSON index, then where that starts."""
    index = []
    with atomic_write(path, overwrite=True) as file:
        for photo in photos:
            arrays = [array for array in (photo.pixels, photo.small) if array is not None]
            index.append((photo.name, photo.linear, [array.shape for array in arrays]))
            file.writelines(np.ascontiguousarray(array).data for array in arrays)
        end = file.tell()
        file.write(json.dumps(index).encode() + end.to_bytes(8))


def _map_cache(path: Path) -> list[Photo]:
    photos, start = [], 0
    try:
        data = np.asarray(np.memmap(path, mode="r"))
        for name, linear, shapes in json.loads(data[int.from_bytes(data[-8:].tobytes()) : -8].tobytes()):
            arrays = []
            for shape in shapes:
                arrays.append(
                    np.frombuffer(data, np.uint16 if linear else np.uint8, math.prod(shape), start).reshape(shape)
                )
                start += arrays[-1].nbytes
            photos.append(Photo(name, arrays[0], arrays[1] if arrays[1:] else None, linear))
    except (OSError, ValueError) as error:
        raise InputError(f"{path}: is damaged; delete it, and it will be made again") from error
    return photos
