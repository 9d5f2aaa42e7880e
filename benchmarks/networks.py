"""The networks' speed, beside other runtimes and demosaicnet."""

import math
import tempfile
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import torch
from torch import nn

import rawlift
from benchmarks import peers
from benchmarks.matrix_rate import matrix_rate
from benchmarks.timing import race, table
from rawlift.cli import main
from rawlift.ops import use_backend
from rawlift.ops.backend import Backend
from rawlift.training.loop import keep_freed_memory
from rawlift.training.optimiser import Optimiser
from rawlift.training.recipe import Schedule
from rawlift.training.run import loss_of

Jobs = dict[str, Callable[[], object]]

_PAPER_GMAC = {"v3": 13.94, "v4": 41.85}  # For a 256 x 256 mosaic.
_NOISE = (3e-3, 1e-5)


def _restoring(
    model: nn.Module | str, shape: tuple[int, int], backend: Backend = "bfloat16", threads: int | None = None
) -> Callable[[], object]:
    mosaic = np.random.default_rng(0).random(shape, np.float32)
    return use_backend(backend)(
        partial(rawlift.restore, mosaic, noise=_NOISE, model=model, device="cpu", threads=threads)
    )


def runtimes() -> None:
    """The paper's networks. The peers get 256 x 256, where they are fastest; rawlift also pays for tiling."""
    rate, columns = 0.0, {}
    for name in _PAPER_GMAC:
        model, x = rawlift.create_model(f"uddsformer-{name}"), torch.rand(1, 5, 128, 128)
        graph, eager = peers.to_onnx(model, x), torch.no_grad()(use_backend("plain")(partial(model, x)))
        ours = {f"rawlift {kind}": _restoring(model, (1024, 1024), kind) for kind in ("bfloat16", "float32")}
        theirs = {
            "OpenVINO bfloat16": peers.in_openvino(graph, x, "bf16"),
            "OpenVINO float32": peers.in_openvino(graph, x, "f32"),
            "ONNX Runtime": peers.in_onnx_runtime(graph, x),
            "PyTorch eager bfloat16": torch.autocast("cpu", torch.bfloat16)(eager),
            "PyTorch eager float32": eager,
        }
        columns[name] = {key: seconds / (16 if key in ours else 1) for key, seconds in race(ours | theirs, 3).items()}
        rate = max(rate, matrix_rate(torch.get_num_threads()))

    def cells(key: str) -> Iterator[str]:
        for name, times in columns.items():
            yield from (f"{times[key] / 256**2 * 1e6:.2f}", f"{2 * _PAPER_GMAC[name] / times[key] / rate:.0%}")

    table(
        ["runtime", "V3 s/MP", f"of {rate:.0f} GFLOP/s", "V4 s/MP", "of the same"],
        ([key, *cells(key)] for key in columns["v3"]),
    )


def _demosaicnet() -> Callable[[], object]:
    x = torch.rand(1, 3, 512, 512)
    return peers.in_openvino(peers.to_onnx(peers.demosaicnet(), x), x, "bf16")


def _beside_demosaicnet(quick: Jobs, slow: Jobs, pixels: int) -> None:
    name = "demosaicnet in OpenVINO"
    times = race({name: _demosaicnet()} | quick, 5) | race(slow, 2)
    rates = {key: seconds / (512**2 if key == name else pixels) * 1e6 for key, seconds in times.items()}
    rows = ([key, f"{rate:.3f}", f"{rate / rates[name]:.2f}"] for key, rate in rates.items())
    table(["model", "s/MP", "of demosaicnet's time"], rows)


def models() -> None:
    """The shipped weights through `rawlift.restore`, and `fast-x1` in 8 bits."""
    shape = 1200, 1700
    fast, best = (
        {f"{kind}-x{s}": _restoring(rawlift.load_model(f"{kind}-x{s}"), shape) for s in (1, 2, 4)}
        for kind in ("fast", "best")
    )
    fast["fast-x1 on one thread"] = _restoring("fast", shape, threads=1)
    with tempfile.TemporaryDirectory() as folder:
        main(["quantize", "fast-x1", "-o", f"{folder}/net"])
        main(["export", f"{folder}/net", "--int8", "-o", f"{folder}/net.onnx"])
        fast["fast-x1 in W8A8"] = _restoring(rawlift.load_model(f"{folder}/net"), shape)
        fast["the same in ONNX Runtime"] = _restoring(rawlift.load_model(f"{folder}/net.onnx"), shape)
    _beside_demosaicnet(fast, best, math.prod(shape))


def pictures() -> None:
    """Through `rawlift.upscale`: the shipped weights on a megapixel, and full CFAT at x4 on its paper's 64 x 64."""
    pixels = np.random.default_rng(0).integers(256, size=(900, 1200, 3), dtype=np.uint8)
    jobs = {f"cfat-tiny-x{scale}": partial(rawlift.upscale, pixels, scale, device="cpu") for scale in (2, 3, 4)}
    _beside_demosaicnet({"cfat-tiny-x2": jobs.pop("cfat-tiny-x2")}, jobs, pixels.size // 3)
    full = partial(rawlift.upscale, pixels[:64, :64], model=rawlift.create_model("cfat", 4), device="cpu")
    times = race({"rawlift bfloat16": full, "PyTorch eager float32": use_backend("plain")(full)}, 4)
    rate = matrix_rate(torch.get_num_threads())
    rows = ([key, f"{seconds:.2f}", f"{2 * 109.72 / seconds / rate:.0%}"] for key, seconds in times.items())
    table(["full CFAT", "s", f"of {rate:.0f} GFLOP/s"], rows)


def training() -> None:
    """A whole step on four 64 x 64 mosaics."""
    keep_freed_memory()

    def row(name: str) -> list[str]:
        model = rawlift.create_model(f"uddsformer-{name}")
        optimiser, side = Optimiser(model, Schedule()), 64 * model.scale
        given, target, weight = (torch.rand(4, 5, 32, 32), torch.rand(4, 3, side, side), torch.eye(3).expand(4, 3, 3))

        def step(backend: Backend) -> None:
            with use_backend(backend), torch.autocast("cpu", torch.bfloat16, enabled=backend == "plain"):
                output = model(given)
            optimiser.step(optimiser.gradient(loss_of(output.float(), target, weight)), optimiser.factors(1, 0))

        ours, plain = race({kind: partial(step, kind) for kind in ("bfloat16", "plain")}, 6).values()
        return [name.upper(), f"{ours:.3f}", f"{plain:.3f}", f"{plain / ours:.1f}"]

    table(["training step", "kernels, s", "plain bfloat16, s", "times as fast"], map(row, _PAPER_GMAC))
