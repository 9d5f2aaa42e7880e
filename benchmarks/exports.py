"""Export the shipped weights, and print each graph's greatest difference from PyTorch at two sizes."""

import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import torch

import rawlift
from benchmarks import peers
from benchmarks.timing import table
from rawlift.export.files import example_input, export
from rawlift.models.catalogue import shipped
from rawlift.ops import use_backend


def _row(name: str, plain_ops: bool, path: Path) -> Iterator[str]:
    export(name, path, plain_ops=plain_ops, overwrite=True)
    model, graph = rawlift.load_model(name), path.read_bytes()
    inputs = [example_input(model, *size) for size in ((64, 64), (128, 32))]
    with torch.no_grad(), use_backend("plain"):
        pairs = [(x, model(x).numpy()) for x in inputs]
    yield f"{name}{' --plain-ops' * plain_ops}"
    for start in (peers.in_onnx_runtime, lambda graph, x: peers.in_openvino(graph, x, "f32")):
        yield f"{max(abs(start(graph, x)()[0] - expected).max() for x, expected in pairs):.0e}"


if __name__ == "__main__":
    cases = [(name, plain) for name in sys.argv[1:] or shipped() for plain in (False, True)[: 1 + ("cfat" not in name)]]
    with tempfile.TemporaryDirectory() as folder:
        table(["export", "ONNX Runtime", "OpenVINO"], (_row(*case, Path(folder, "net.onnx")) for case in cases))
