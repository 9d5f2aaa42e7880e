"""Each command and API call in a new process, from start to exit, with its peak memory."""

import contextlib
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

import rawlift
from benchmarks.timing import race, run_python, table
from rawlift.files.dng import write_mosaic_dng
from rawlift.files.sources import read_frame

_EXAMPLE = Path(__file__).parents[1] / "examples" / "noisy.dng"
_SIZES = {"2 MP": (1200, 1700), "12 MP": (3000, 4000), "24 MP": (4000, 6000), "100 MP": (8200, 12300)}
_LIBRAW = "import rawpy, sys; rawpy.imread(sys.argv[1]).postprocess(use_camera_wb=True, output_bps=16)"
_MOSAIC = "import numpy, rawlift, sys; mosaic = numpy.load(sys.argv[1]); "


def _write_inputs(stem: Path, shape: tuple[int, int]) -> None:
    """The example, repeated to a size: as a DNG, a normalised mosaic and a photo."""
    frame = read_frame(_EXAMPLE)
    margins = [(0, wanted - size) for wanted, size in zip(shape, frame.counts.shape, strict=True)]
    counts = np.pad(frame.counts, margins, "wrap")
    with stem.with_suffix(".dng").open("wb") as file:
        write_mosaic_dng(file, replace(frame, counts=counts, default_crop=None))
    np.save(stem.with_suffix(".npy"), (counts - np.float32(frame.black[0])) / np.float32(frame.white - frame.black[0]))
    Image.fromarray(np.pad(rawlift.develop(_EXAMPLE).srgb(), [*margins, (0, 0)], "wrap")).save(stem.with_suffix(".jpg"))


def _jobs(stem: Path) -> Iterator[tuple[str, list[object]]]:
    raw, mosaic, photo = (stem.with_suffix(suffix) for suffix in (".dng", ".npy", ".jpg"))

    def command(name: str, source: Path, extension: str, *flags: object) -> list[object]:
        return ["-m", "rawlift", name, source, "-o", stem.with_name(f"out.{extension}"), "--overwrite", *flags]

    yield "LibRaw AHD, to memory", ["-c", _LIBRAW, raw]
    for extension in ("dng", "tiff", "jpg", "png"):
        yield f"`develop` to {extension.upper()}", command("develop", raw, extension)
    if stem.name != "100 MP":  # Enlarged, it would pass the formats' 4 GB.
        for scale in (2, 4):
            for extension in ("dng", "tiff"):
                yield (
                    f"`develop --scale {scale}` to {extension.upper()}",
                    command("develop", raw, extension, "--scale", scale),
                )
    if stem.name in ("2 MP", "12 MP"):
        yield "`upscale`, JPEG to JPEG", command("upscale", photo, "jpg")
        yield "`upscale --scale 4` to TIFF", command("upscale", photo, "tiff", "--scale", 4)
    yield "`compare`", command("compare", raw, "html")
    yield "`simulate`", command("simulate", photo, "dng")
    yield "`info`", ["-m", "rawlift", "info", raw]
    yield "`rawlift.develop().srgb()`", ["-c", "import rawlift, sys; rawlift.develop(sys.argv[1]).srgb()", raw]
    yield "`rawlift.restore`", ["-c", _MOSAIC + "rawlift.restore(mosaic)", mosaic]
    yield "`rawlift.estimate_noise`", ["-c", _MOSAIC + "rawlift.estimate_noise(mosaic)", mosaic]


def _rows(stem: Path, shape: tuple[int, int]) -> Iterator[list[str]]:
    _write_inputs(stem, shape)
    for name, arguments in _jobs(stem):
        yield [name, *(f"{figure:.2f}" for figure in run_python(*arguments))]
    restoring = partial(rawlift.restore, np.load(stem.with_suffix(".npy")), noise=(3e-3, 1e-5))
    yield ["the network alone, warm", f"{race({'': restoring}, 1)['']:.2f}", ""]


def commands() -> None:
    for size, shape in _SIZES.items():
        with tempfile.TemporaryDirectory() as folder:
            table([size, "s", "GB"], _rows(Path(folder, size), shape))
    with tempfile.TemporaryDirectory() as folder:
        Image.fromarray(rawlift.develop(_EXAMPLE).srgb()).save(f"{folder}/a.png")
        exports = [f"export {flags} -o net.onnx --overwrite" for flags in ("fast-x1", "fast-x1 --int8", "best-x2")]
        lines = ["--help", "models", "eval fast .", "inspect best-x2 a.png", "quantize fast-x1", *exports]
        with contextlib.chdir(folder):
            rows = ([f"`{line}`", *(f"{x:.2f}" for x in run_python("-m", "rawlift", *line.split()))] for line in lines)
            table(["command", "s", "GB"], rows)
