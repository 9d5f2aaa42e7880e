"""From a network to an ONNX graph."""

import contextlib
import io
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from rawlift import ops
from rawlift.errors import need
from rawlift.models.config import Config
from rawlift.models.network import Network

OPSET = 18
_LARGEST_FOLDED = 2**16  # Tables of every pixel's place are quick to make and large to store.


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
        self.network, (self.below, self.right) = network, (-side % network.config.multiple for side in shape[2:])

    def forward(self, x: Tensor) -> Tensor:
        if not self.below and not self.right:
            return self.network(x)
        config, out = self.network.config, self.network(F.pad(x, (0, self.right, 0, self.below), mode="replicate"))
        factor = config.factor if isinstance(config, Config) else config.scale
        return out[..., : -factor * self.below or None, : -factor * self.right or None]


def to_onnx(model: Network, shape: Sequence[int], free: bool, plain_ops: bool) -> Any:
    """A graph for inputs of this shape or, if `free`, of any sides that are multiples of the network's.

    It is traced on a small input, which takes seconds. The exporter built on torch.export takes minutes.
    """
    file, sides = io.BytesIO(), {name: {2: f"{name}_rows", 3: f"{name}_columns"} for name in ("input", "output")}
    small = torch.zeros(*shape[:2], *(side % model.multiple + model.multiple for side in shape[2:]))
    replacing = ops.intercept(_without_gathers) if plain_ops else contextlib.nullcontext()
    with torch.no_grad(), warnings.catch_warnings(action="ignore"), replacing:
        torch.onnx.export(
            Padded(model, shape).eval(),
            (small,),
            file,  # type: ignore[arg-type]
            input_names=["input"],
            output_names=["output"],
            dynamic_axes=sides,
            opset_version=OPSET,
            dynamo=False,
        )
    proto, config = need("onnx", "onnx").load_model_from_string(file.getvalue()), model.config
    factor, mosaic = (config.factor, config.gives_mosaic) if isinstance(config, Config) else (config.scale, False)
    ends = {"input": shape, "output": (1, 3 + mosaic, factor * shape[2], factor * shape[3])}
    for end in (*proto.graph.input, *proto.graph.output):
        for axis, length in zip(end.type.tensor_type.shape.dim, ends[end.name][: 2 if free else 4], strict=False):
            axis.dim_value = length
    proto = proto if free else _with_shapes_folded(proto)
    _unshare_zero_points(proto.graph)
    return proto


def _with_shapes_folded(proto: Any) -> Any:
    """Work out every node whose inputs are known, or that asks only for a shape. Integer weights stay integers."""
    onnx, graph = need("onnx", "onnx"), proto.graph
    evaluator = need("onnx.reference", "onnx").ReferenceEvaluator
    known = {tensor.name: tensor for tensor in graph.initializer}
    types = {value.name: value.type for value in graph.input}
    types |= {name: onnx.helper.make_tensor_type_proto(tensor.data_type, tensor.dims) for name, tensor in known.items()}
    kept = []
    for node in graph.node:
        names, values = list(filter(None, node.input)), []
        if node.op_type == "Shape":
            values = [np.array([axis.dim_value for axis in types[names[0]].tensor_type.shape.dim], np.int64)]
        elif all(name in known for name in names) and node.op_type != "DequantizeLinear":
            values = evaluator(node).run(None, {name: onnx.numpy_helper.to_array(known[name]) for name in names})
        if not values or (names and np.size(values[0]) > _LARGEST_FOLDED):
            given, constants = ({name: each[name] for name in names if name in each} for each in (types, known))
            types |= onnx.shape_inference.infer_node_outputs(
                onnx.defs.get_schema(node.op_type, OPSET), node, given, constants
            )
            kept.append(node)
            continue
        for name, value in zip(node.output, values, strict=True):
            known[name] = onnx.numpy_helper.from_array(np.asarray(value), name)
            types[name] = onnx.helper.make_tensor_type_proto(known[name].data_type, known[name].dims)
    used = dict.fromkeys(name for node in kept for name in node.input if name in known)
    folded = onnx.helper.make_graph(kept, graph.name, graph.input, graph.output, [known[name] for name in used])
    return onnx.helper.make_model(folded, opset_imports=proto.opset_import, ir_version=proto.ir_version)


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
