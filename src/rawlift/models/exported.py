"""An exported ONNX file as a network like any other."""

import functools
import hashlib
import json
import threading
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from rawlift.errors import ModelError, UsageError, need
from rawlift.models.cfat_config import CFATConfig
from rawlift.models.config import Config
from rawlift.models.network import Network, RawNetwork, RGBNetwork

_FORMAT, _VERSION = "rawlift onnx", "1"


def _digest(proto: Any, description: str) -> str:
    """Of the description and the constants, which survive tools that only annotate a graph."""
    constants = sorted((tensor.name, tensor.raw_data) for tensor in proto.graph.initializer)
    return hashlib.sha256(b"".join([description.encode(), *(data for _, data in constants)])).hexdigest()


def stamped(proto: Any, description: Mapping[str, Any], notes: Mapping[str, str]) -> bytes:
    """The file's bytes, with its metadata."""
    text = json.dumps(description)
    own = {"format": _FORMAT, "version": _VERSION, "description": text, "sha256": _digest(proto, text)}
    need("onnx.helper", "onnx").set_model_props(proto, own | dict(notes))
    return proto.SerializeToString()


class Runtime:
    """A graph in ONNX Runtime, on as many threads as PyTorch has where it is called."""

    def __init__(self, data: bytes) -> None:
        self._data, self._lock = data, threading.Lock()
        self._open = functools.cache(self._make)

    def _make(self, threads: int) -> Any:
        runtime = need("onnxruntime", "onnx")
        options = runtime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = threads, 4
        options.add_session_config_entry("session.x64quantprecision", "1")  # Else 8-bit sums can saturate on AVX2.
        return runtime.InferenceSession(self._data, options, providers=["CPUExecutionProvider"])

    def __call__(self, *inputs: Tensor) -> list[Tensor]:
        try:
            with self._lock:
                engine = self._open(torch.get_num_threads())
            feed = {slot.name: x.contiguous().numpy() for slot, x in zip(engine.get_inputs(), inputs, strict=False)}
            return list(map(torch.from_numpy, engine.run(None, feed)))
        except UsageError:
            raise
        except Exception as error:  # Its errors have no common base.
            raise ModelError(f"ONNX Runtime cannot run the model: {str(error).splitlines()[0]}") from error


def _pieces(length: int, size: int, halo: int, multiple: int) -> list[tuple[int, int, int]]:
    """The start of each window of a fixed size, and the first and last place that it is good for."""
    halo = min(halo, size // 4)
    step = max((size - 2 * halo) // multiple, 1) * multiple
    starts = range(0, max(length - size, 0) + step, step)
    edges = [0, *(start + min(halo, size - step) for start in starts[1:]), length]
    return list(zip(starts, edges, edges[1:], strict=False))


class _Exported(Network):
    def _run(self, runtime: Runtime, x: Tensor, gates: Sequence[Tensor] = ()) -> Tensor:
        """A graph of fixed size gets the input in windows, padded where it falls short."""
        if not self.size:
            return runtime(x, *gates)[0]
        halo = self.halo // (2 if isinstance(self, RawNetwork) else 1)
        down, across = (_pieces(x.shape[2 + i], self.size[i], halo, self.config.multiple) for i in (0, 1))

        def piece(row: tuple[int, int, int], column: tuple[int, int, int]) -> Tensor:
            window = self._fitted(x[:, :, row[0] :, column[0] :])
            out = runtime(window, *gates)[0]
            factor = out.shape[2] // window.shape[2]
            for axis, (start, first, last) in enumerate((row, column), 2):
                out = out.narrow(axis, (first - start) * factor, (last - first) * factor)
            return out

        return torch.cat([torch.cat([piece(row, column) for column in across], 3) for row in down], 2)

    def _fitted(self, x: Tensor) -> Tensor:
        rows, columns = self.size or x.shape[2:]
        x = x[:, :, :rows, :columns]
        return F.pad(x, (0, columns - x.shape[3], 0, rows - x.shape[2]), mode="replicate")


class ExportedRaw(_Exported, RawNetwork):
    def __init__(self, config: Config, proto: Any, size: tuple[int, int] | None) -> None:
        super().__init__(config)
        self.size, self._runtime = size, Runtime(proto.SerializeToString())

    def forward(self, packed: Tensor) -> Tensor:
        return self._run(self._runtime, packed)


class ExportedRGB(_Exported, RGBNetwork):
    """The graph's only sigmoids are its gates. One copy also gives their logits, and another takes them."""

    def __init__(self, config: CFATConfig, proto: Any, size: tuple[int, int] | None) -> None:
        super().__init__(config)
        helper, graph = need("onnx.helper", "onnx"), proto.graph
        sigmoids = [node for node in graph.node if node.op_type == "Sigmoid"]
        graph.output.extend(helper.make_tensor_value_info(node.input[0], 1, None) for node in sigmoids)
        self.size, self._pooling = size, Runtime(proto.SerializeToString())
        del graph.output[1:]
        for number, node in enumerate(sigmoids):
            node.input[0] = f"gate {number}"
            graph.input.append(helper.make_tensor_value_info(node.input[0], 1, [1, config.width, 1, 1]))
        self._given = Runtime(proto.SerializeToString())

    def gates(self, x: Tensor) -> list[Tensor]:
        return self._pooling(self._fitted(x))[1:]

    def forward(self, x: Tensor, gates: Sequence[Tensor] = ()) -> Tensor:
        if not gates and self.size and (x.shape[2] > self.size[0] or x.shape[3] > self.size[1]):
            gates = self.gates(x)
        return self._run(self._given if gates else self._pooling, x, gates)


def load_exported(path: Path, read_config: Callable[[Mapping[str, Any]], Config | CFATConfig]) -> Network:
    onnx = need("onnx", "onnx")
    try:
        proto = onnx.load_model_from_string(path.read_bytes())
    except Exception as error:  # Protobuf's errors are its own.
        raise ModelError(f"{path}: is damaged, or is not an ONNX file") from error
    metadata = {entry.key: entry.value for entry in proto.metadata_props}
    if metadata.get("format") != _FORMAT:
        raise ModelError(f"{path}: was not written by `rawlift export`, or has lost its metadata")
    if metadata.get("version") != _VERSION:
        raise ModelError(f"{path}: has format version {metadata.get('version')}, which needs a newer rawlift")
    if metadata.get("sha256") != _digest(proto, metadata.get("description", "")):
        raise ModelError(f"{path}: is damaged: its checksum does not match")
    try:
        config = read_config(json.loads(metadata["description"]))
        rows, columns = (side.dim_value for side in proto.graph.input[0].type.tensor_type.shape.dim[2:])
    except (LookupError, ValueError) as error:
        raise ModelError(f"{path}: its metadata and its graph do not make a network") from error
    size = (rows, columns) if rows and columns else None
    return ExportedRaw(config, proto, size) if isinstance(config, Config) else ExportedRGB(config, proto, size)
