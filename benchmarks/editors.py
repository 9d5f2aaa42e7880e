"""Check that RAW editors render rawlift's DNG in the colours of its source."""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from skimage import color, util

import rawlift
from benchmarks.timing import table
from rawlift.files.pictures import read_photo

_LIMIT, _GRID = 1.5, 12


def _darktable(raw: Path, out: Path) -> list[object]:
    """By default, darktable 4.2 would give a tone curve to the Bayer file only."""
    settings = [
        "--configdir",
        out.parent / "config",
        "--library",
        ":memory:",
        "--conf",
        "plugins/darkroom/workflow=none",
    ]
    return ["darktable-cli", raw, out, "--core", *settings]


def _rawtherapee(raw: Path, out: Path) -> list[object]:
    return ["rawtherapee-cli", "-o", out, "-t", "-b16", "-Y", "-c", raw]


def _blocks(command: list[object], out: Path) -> NDArray[Any]:
    """The rendered picture's block means, in CIELAB."""
    subprocess.run(list(map(str, command)), check=True, capture_output=True)
    planes = util.img_as_float32(read_photo(out)).transpose(2, 0, 1)
    return color.rgb2lab(np.dstack([Image.fromarray(p).resize((_GRID, _GRID), Image.Resampling.BOX) for p in planes]))


def differences(source: Path, white: float | None) -> list[float]:
    """The mean CIEDE2000 in each editor."""
    with tempfile.TemporaryDirectory() as name:
        folder, means = Path(name), []
        rawlift.develop(source, white=white).save(folder / "ours.dng")
        for editor in (_darktable, _rawtherapee):
            outputs = {raw: folder / f"{editor.__name__}{i}.tif" for i, raw in enumerate((source, folder / "ours.dng"))}
            means.append(
                color.deltaE_ciede2000(*(_blocks(editor(raw, out), out) for raw, out in outputs.items())).mean()
            )
        return means


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sources", type=Path, nargs="+")
    parser.add_argument("--white", type=float, help="the white level, where an editor's table differs from LibRaw's")
    arguments = parser.parse_args()
    found = {path.name: differences(path, arguments.white) for path in arguments.sources}
    table(["source", "darktable", "RawTherapee"], ([name, *(f"{d:.2f}" for d in row)] for name, row in found.items()))
    sys.exit(bool(np.max(list(found.values())) >= _LIMIT))
