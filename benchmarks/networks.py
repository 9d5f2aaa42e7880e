"""The networks' speed, beside other runtimes and demosaicnet."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import torch
from torch import nn

import rawlift
from benchmarks import peers
from benchmarks.matrix_rate import matrix_rate
from benchmarks.timing import race, table
from rawlift.models.catalogue import shipped
from rawlift.ops import use_backend
from rawlift.ops.backend import Backend
from rawlift.training.loop import keep_freed_memory, loss_of
from rawlift.training.optimiser import Optimiser
from rawlift.training.recipe import Schedule
from rawlift.training.samples import Batch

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


def models() -> None:
    """The shipped weights through `rawlift.restore`."""
    x, shape = torch.rand(1, 3, 512, 512), (1200, 1700)
    jobs = {"demosaicnet in OpenVINO": peers.in_openvino(peers.to_onnx(peers.demosaicnet(), x), x, "bf16")}
    jobs |= {name: _restoring(rawlift.load_model(name), shape) for name in shipped() if name.startswith("fast")}
    jobs["fast-x1 on one thread"] = _restoring("fast", shape, threads=1)
    slow = {name: _restoring(rawlift.load_model(name), shape) for name in shipped() if name not in jobs}
    times = {
        key: seconds / np.prod(shape if "-x" in key else x.shape[2:]) * 1e6
        for key, seconds in (race(jobs, 6) | race(slow, 2)).items()
    }
    peer = times["demosaicnet in OpenVINO"]
    table(
        ["model", "s/MP", "of demosaicnet's time"], ([key, f"{t:.3f}", f"{t / peer:.2f}"] for key, t in times.items())
    )


def training() -> None:
    """A whole step on four 64 x 64 mosaics."""
    keep_freed_memory()

    def row(name: str) -> list[str]:
        model = rawlift.create_model(f"uddsformer-{name}")
        optimiser, side = Optimiser(model, Schedule()), 64 * model.scale
        batch = Batch(torch.rand(4, 5, 32, 32), torch.rand(4, 3, side, side), torch.eye(3).expand(4, 3, 3))

        def step(backend: Backend) -> None:
            with use_backend(backend), torch.autocast("cpu", torch.bfloat16, enabled=backend == "plain"):
                output = model(batch.packed)
            optimiser.step(loss_of(output.float(), batch), 1, 0)

        ours, plain = race({kind: partial(step, kind) for kind in ("bfloat16", "plain")}, 6).values()
        return [name.upper(), f"{ours:.3f}", f"{plain:.3f}", f"{plain / ours:.1f}"]

    table(["training step", "kernels, s", "plain bfloat16, s", "times as fast"], map(row, _PAPER_GMAC))
