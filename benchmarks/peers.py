"""Other runtimes and other networks, each as a job to time."""

import importlib.util
import io
import sys
import types
import warnings
from collections.abc import Callable
from pathlib import Path

import onnxruntime
import torch
from torch import Tensor, nn

sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]  # OpenVINO then reports nothing to Intel.
import openvino  # noqa: E402


def to_onnx(network: nn.Module, x: Tensor) -> bytes:
    file = io.BytesIO()
    with torch.no_grad(), warnings.catch_warnings(action="ignore"):
        torch.onnx.export(network.eval(), (x,), file, dynamo=False, opset_version=20)
    return file.getvalue()


def in_onnx_runtime(graph: bytes, x: Tensor) -> Callable[[], object]:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # It would spin into the next job's turn.
    runtime = onnxruntime.InferenceSession(graph, options)
    return lambda: runtime.run(None, {runtime.get_inputs()[0].name: x.numpy()})


def in_openvino(graph: bytes, x: Tensor, precision: str) -> Callable[[], object]:
    core, settings = (
        openvino.Core(),
        {"INFERENCE_PRECISION_HINT": precision, "INFERENCE_NUM_THREADS": torch.get_num_threads()},
    )
    request = core.compile_model(core.read_model(graph), "CPU", settings).create_infer_request()
    return lambda: request.infer([x.numpy()], share_inputs=True, share_outputs=True)


def demosaicnet() -> nn.Module:
    """Gharbi et al., 2016. The package's other modules need libraries that are gone, so this one is loaded alone."""
    package = importlib.util.find_spec("demosaicnet")
    if package is None or package.origin is None:
        sys.exit("demosaicnet is missing: pip install --no-deps demosaicnet")
    folder, resources = Path(package.origin).parent, types.ModuleType("pkg_resources")
    resources.resource_filename = lambda _, name: str(folder / name)  # type: ignore[attr-defined]
    sys.modules["pkg_resources"] = resources
    spec = importlib.util.spec_from_file_location("demosaicnet_modules", folder / "modules.py")
    assert spec and spec.loader
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    return module.BayerDemosaick(pad=True)
