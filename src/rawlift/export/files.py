"""`rawlift export`: an ONNX file that is checked before it is written, and the files beside it."""

import math
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from rawlift import ops
from rawlift.analysis.cost import costs
from rawlift.analysis.inspection import open_network
from rawlift.analysis.protocols import as_batch
from rawlift.errors import ModelError, need, require
from rawlift.export import integers
from rawlift.export.graph import Padded, to_onnx
from rawlift.files.atomic import atomic_write, check_free
from rawlift.models.exported import Runtime, stamped
from rawlift.models.network import Network, RawNetwork
from rawlift.models.store import describe_network
from rawlift.sensor.degradation import add_noise, mosaic
from rawlift.sensor.noise import CAMERA_NOISE
from rawlift.training.quantize import quantising_recipe
from rawlift.training.run import Run
from rawlift.training.synthetic import made_photos

_LARGEST, _MOST_BYTES = 3840 * 2176, 16 * 10**9

_PACKED = "RGGB with black 0 and white 1, unclipped, as four planes x of half the size: R, Gr, Gb, B"
_NOISE = {
    "none": "",
    "gaussian": ". Then a plane of sqrt(shot * max(mean of the four, 0) + read)",
    "variance": ". Then four planes of shot * x + read",
    "stabilised": (
        ", each replaced by z; then a plane of sigma and a plane of bend. dark = sqrt(read + 0.375 * shot^2), "
        "bright = sqrt(dark^2 + shot), sigma = (bright + dark) / 2, bend = (bright - dark) / (bright + dark), "
        "slope = 1 - bend, u = x + sigma^2 * bend * clip(1.2 * x / (sigma * slope) + 0.15, 0, 1), "
        "z = 2 * u / (slope + sqrt(slope^2 + 4 * bend * max(u, 0)))"
    ),
}


def _instructions(model: Network, size: tuple[int, int] | None) -> dict[str, object]:
    (width, height), packing = size or (256, 256), 1
    given, result = "RGB from 0 to 1", "RGB from 0 to 1, unclipped"
    if isinstance(model, RawNetwork):
        config, packing = model.config, 2
        given = f"{_PACKED}{_NOISE[config.noise]}. The noise's variance is shot * x + read"
        result = f"{'Four planes of RGGB' if config.gives_mosaic else 'RGB'} in the mosaic's units"
        result += ", once each value y is replaced by y * (1 - bend + bend * max(y, 0))" * (
            config.noise == "stabilised"
        )
    total = costs(model, width, height)[""]
    return {
        "input": f"(1, channels, rows, columns) float32. {given}.",
        "output": f"(1, channels, rows, columns) float32. {result}.",
        "scale": model.scale,
        "size": f"{width}x{height}" if size else f"any multiples of {packing * model.config.multiple}",
        "halo": model.halo,
        "tile_alignment": packing * model.config.multiple,
        "macs_per_pixel": round(total.macs / (width * height)),
        "activation_bytes_per_pixel": model.bytes_per_pixel,
        "parameters": total.parameters,
    }


def example_input(model: Network, width: int, height: int) -> Tensor:
    """A made-up scene of this size, as the network takes it."""
    scene = made_photos(128, seed=0, count=1)[0].pixels
    picture = as_batch(np.pad(scene, ((0, height), (0, width), (0, 0)), "symmetric")[:height, :width])
    if not isinstance(model, RawNetwork):
        return picture
    shot, read = torch.tensor(CAMERA_NOISE["mid"]).view(2, 1, 1, 1, 1)
    return model.encode(add_noise(mosaic(picture), shot, read, torch.Generator().manual_seed(0)), shot, read)


def _network(name: str, int8: bool) -> Network:
    model = open_network(name, None, weights_matter=True)
    if int8 and not model.config.bits:
        run = Run(quantising_recipe(name, "W8A8", Path("unwritten")), Path(), "cpu", overwrite=True)
        run.prepare()
        run.finished()
        return run.averaged
    require(int8 or not model.config.bits, f"{name}: holds {model.config.bits} weights, so it needs --int8")
    return model


def _difference(found: Tensor, expected: Tensor, int8: bool) -> float:
    """Two runtimes round a few integers differently, and later layers spread that, so there the mean decides."""
    errors = (found - expected).abs()
    if not (errors.mean() < 0.01 if int8 else errors.max() < 1e-3):
        raise ModelError(f"ONNX Runtime differs from PyTorch by up to {errors.max():.1e}, so nothing was written")
    return float(errors.max())


def export(
    name: str,
    path: Path,
    size: tuple[int, int] | None = None,
    *,
    int8: bool = False,
    plain_ops: bool = False,
    dump: bool = False,
    overwrite: bool = False,
) -> tuple[list[Path], float]:
    """The files written, and the greatest difference from PyTorch."""
    require(path.suffix.lower() == ".onnx", f"{path}: the name must end in .onnx")
    require(int8 or not dump, "--dump needs --int8")
    require(not size or (min(size) >= 32 and size[0] * size[1] <= _LARGEST), "--size runs from 32x32 to 3840x2176")
    paths = [path, *(path.with_suffix(f".{kind}.npz") for kind in ("vectors", "integers")[: 1 + dump])]
    for each in paths:
        check_free(each, overwrite)
    need("onnxruntime", "onnx")
    model = _network(name, int8)
    require(not (size and isinstance(model, RawNetwork) and (size[0] % 2 or size[1] % 2)), "a mosaic's sides are even")
    needed = math.prod(size or (0,)) * model.bytes_per_pixel
    require(needed <= _MOST_BYTES, f"at that size the graph would need up to {needed / 1e9:.0f} GB; export a tile")
    real, unit = integers.in_integers(model) if int8 else model, model.multiple
    examples = [
        example_input(model, *sides) for sides in ([size] if size else [(3 * unit, 2 * unit), (unit, 3 * unit)])
    ]
    proto = to_onnx(real, examples[0].shape, not size, plain_ops)
    notes = _instructions(model, size)
    data = stamped(proto, describe_network(model), {key: str(value) for key, value in notes.items()})

    runtime, tables, error = Runtime(data), list[dict[str, Any]](), 0.0
    for x in examples[::-1]:
        with torch.no_grad(), ops.use_backend("plain" if x.numel() < 2**20 else "float32"):
            expected = Padded(model, x.shape)(x)
        error = max(error, _difference(runtime(x)[0], expected, int8))
    tables.append({"input": x.numpy(), "output": (runtime(x)[0] if int8 else expected).numpy()})
    if dump:
        tables.append(integers.dump(real, example_input(model, unit, unit)))
    with ExitStack() as stack:
        files = [stack.enter_context(atomic_write(each, overwrite=overwrite)) for each in paths]
        files[0].write(data)
        for file, arrays in zip(files[1:], tables, strict=True):
            np.savez_compressed(file, **arrays)
    return paths, error
