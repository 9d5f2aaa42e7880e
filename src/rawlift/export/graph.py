"""From a network to an ONNX graph."""

import contextlib
import io
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from rawlift import ops
from rawlift.errors import need
from rawlift.models.config import Config
from rawlift.models.network import Network

OPSET = 18


def sample_by_shifts(x: Tensor, offsets: Tensor, reach: int) -> Tensor:
    """`ops.sample` with no gather: the offsets are bounded, so it is a weighted sum of fixed shifts."""
    (height, width), taps = x.shape[2:], range(2 * reach + 1)
    distances = (
        reach * moves - torch.arange(-reach, reach + 1).float().view(-1, 1, 1) for moves in offsets.tanh().split(1, 1)
    )
    across, down = ((1 - distance.abs()).relu().split(1, 1) for distance in distances)
    padded = F.pad(x, (reach,) * 4, mode="replicate")
    columns = [padded[..., dx : dx + width] for dx in taps]
    rows = (down[dy] * _total(across[dx] * columns[dx][:, :, dy : dy + height] for dx in taps) for dy in taps)
    return _total(rows)


def _total(terms: Iterator[Tensor]) -> Tensor:
    return sum(terms, next(terms))


def _without_gathers(definition: Callable[..., Tensor], *arguments: Any, **options: Any) -> Tensor:
    return (sample_by_shifts if definition.__name__ == "sample" else definition)(*arguments, **options)


class Padded(nn.Module):
    """Lets a graph of fixed size have sides that are no multiples of the window."""

    def __init__(self, network: Network, shape: Sequence[int]) -> None:
        super().__init__()
        self.network, self.sides = network, list(shape[2:])

    def forward(self, x: Tensor) -> Tensor:
        config, (height, width) = self.network.config, self.sides
        below, right = -height % config.multiple, -width % config.multiple
        if not below and not right:
            return self.network(x)
        factor = config.factor if isinstance(config, Config) else config.scale
        return self.network(F.pad(x, (0, right, 0, below), mode="replicate"))[..., : factor * height, : factor * width]


def to_onnx(model: Network, x: Tensor, free: bool, plain_ops: bool) -> Any:
    """A graph for inputs of the shape of x or, if `free`, of any sides that are multiples of the network's.

    It is traced, which takes seconds. The exporter built on torch.export takes minutes over the attention blocks.
    """
    file, sides = io.BytesIO(), {name: {2: f"{name}_rows", 3: f"{name}_columns"} for name in ("input", "output")}
    replacing = ops.intercept(_without_gathers) if plain_ops else contextlib.nullcontext()
    with torch.no_grad(), warnings.catch_warnings(action="ignore"), replacing:
        torch.onnx.export(
            model if free else Padded(model, x.shape).eval(),
            (x,),
            file,  # type: ignore[arg-type]
            input_names=["input"],
            output_names=["output"],
            dynamic_axes=sides if free else None,
            opset_version=OPSET,
            dynamo=False,
        )
    proto = need("onnx", "onnx").load_model_from_string(file.getvalue())
    if not free:
        proto = _with_shapes_folded(proto)
    _unshare_zero_points(proto.graph)
    return proto


def _with_shapes_folded(proto: Any) -> Any:
    """The optimiser would leave ConstantOfShape, from which every padding is worked out, and so all sizes after it."""
    optimiser, model = need("onnxscript.optimizer", "onnx"), need("onnx_ir", "onnx").from_proto(proto)
    optimiser.fold_constants(model, should_fold=lambda node: node.op_type == "ConstantOfShape" or None)
    return need("onnx_ir", "onnx").to_proto(optimiser.optimize(model))


def _unshare_zero_points(graph: Any) -> None:
    """The exporter merges equal constants, but ONNX Runtime rewrites a weight's zero point for each of its users."""
    constants = {tensor.name: tensor for tensor in graph.initializer}
    for node in list(graph.node):
        if node.op_type == "Identity" and node.input[0] in constants:
            constants[node.output[0]] = constants[node.input[0]]
            _copy_constant(graph, constants[node.input[0]], node.output[0])
            graph.node.remove(node)
        elif node.op_type == "DequantizeLinear" and node.input[0] in constants and node.input[2:]:
            _copy_constant(graph, constants[node.input[2]], f"{node.output[0]}.zero")
            node.input[2] = f"{node.output[0]}.zero"
    used = {name for node in graph.node for name in node.input}
    for index in reversed(range(len(graph.initializer))):
        if graph.initializer[index].name not in used:
            del graph.initializer[index]


def _copy_constant(graph: Any, tensor: Any, name: str) -> None:
    (own := graph.initializer.add()).CopyFrom(tensor)
    own.name = name
