"""A low-precision network in real integers: as ONNX's QDQ form, and as a dump for a test bench."""

import copy
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional as F

from rawlift import ops
from rawlift.models.network import Network
from rawlift.models.parts import Conv, convolutions
from rawlift.models.rounding import Rounding


class _Node(torch.autograd.Function):
    """One of ONNX's two operations. Tracing needs only the shape and type of its result."""

    @staticmethod
    def forward(_: Any, name: str, x: Tensor, *grid: Tensor) -> Tensor:
        return torch.zeros_like(x, dtype=torch.uint8 if name == "QuantizeLinear" else torch.float32)

    @staticmethod
    def symbolic(graph: Any, name: str, x: Any, *grid: Any) -> Any:
        return graph.op(name, x, *grid, axis_i=0)


class Integers(nn.Module):
    """Stands where a `Rounding` did, with its grids fixed."""

    weight: Tensor
    bias: Tensor
    weight_scale: Tensor
    bias_scale: Tensor
    input_scale: Tensor
    input_zero: Tensor
    output_scale: Tensor
    output_zero: Tensor
    weight_zero: Tensor

    @torch.no_grad()
    def __init__(self, layer: Conv, rounding: Rounding) -> None:
        super().__init__()
        (before, after), steps, self.top = rounding.grids(), rounding.steps().flatten(), rounding.top
        self.ends = [(float(-zero * step), float((self.top - zero) * step)) for step, zero in (before, after)]
        self.vectors: dict[str, Tensor] = {}
        buffers = {
            "weight": rounding.integers(layer.weight).to(torch.int8),
            "weight_scale": steps,
            "weight_zero": torch.zeros_like(steps, dtype=torch.int8),
            "bias": (layer.bias / (steps * before[0])).round().clamp(-(2**30), 2**30).int(),
            "bias_scale": steps * before[0],
            "input_scale": before[0],
            "input_zero": before[1].byte(),
            "output_scale": after[0],
            "output_zero": after[1].byte(),
        }
        for name, tensor in buffers.items():
            self.register_buffer(name, tensor.clone())

    def forward(self, layer: Conv, x: Tensor, base: Tensor | None, gain: Tensor | float | None) -> Tensor:
        x = F.gelu(x) if layer.gelu else x
        y = self._graph(layer, x) if ops.is_traced() else self._exact(layer, x)
        y = y if gain is None else gain * y
        return y if base is None else base + y

    def _graph(self, layer: Conv, x: Tensor) -> Tensor:
        def rounded(values: Tensor, ends: tuple[float, float], *grid: Tensor) -> Tensor:
            values = values if self.top == 255 else values.clamp(*ends)
            return _Node.apply("DequantizeLinear", _Node.apply("QuantizeLinear", values, *grid), *grid)

        weight = _Node.apply("DequantizeLinear", self.weight, self.weight_scale, self.weight_zero)
        bias = _Node.apply("DequantizeLinear", self.bias, self.bias_scale)
        y = layer.product(rounded(x, self.ends[0], self.input_scale, self.input_zero), weight, bias)
        return rounded(y, self.ends[1], self.output_scale, self.output_zero)

    def _exact(self, layer: Conv, x: Tensor) -> Tensor:
        """As integer hardware would. Float64 holds the sums exactly."""
        given = ((x / self.input_scale).round() + self.input_zero).clamp(0, self.top)
        sums = layer.product(given.double() - self.input_zero, self.weight.double(), self.bias.double())
        ratio = (self.bias_scale.double() / self.output_scale.double()).view(-1, 1, 1)
        result = ((sums * ratio).round() + self.output_zero).clamp(0, self.top)
        self.vectors = {"input": given.byte(), "sums": sums.int(), "output": result.byte()}
        return (result.float() - self.output_zero) * self.output_scale


def in_integers(model: Network) -> Network:
    model = copy.deepcopy(model)
    for layer in convolutions(model).values():
        assert isinstance(layer.rounding, Rounding)
        layer.rounding = Integers(layer, layer.rounding)
    return model


@torch.no_grad()
def dump(model: Network, x: Tensor) -> dict[str, NDArray[Any]]:
    """Of a network from `in_integers`: each layer's constants and its test vectors, and the layers in running order."""
    order, layers = [], convolutions(model)
    hooks = [layer.register_forward_hook(lambda *_, name=name: order.append(name)) for name, layer in layers.items()]
    with ops.use_backend("plain"):
        arrays = {"input": x.numpy(), "output": model(x).numpy(), "layers": np.array(order)}
    for hook in hooks:
        hook.remove()
    for name, layer in layers.items():
        assert isinstance(layer.rounding, Integers)
        tensors = dict(layer.rounding.named_buffers()) | layer.rounding.vectors
        arrays |= {f"{name}/{key}": tensor.numpy() for key, tensor in tensors.items()}
        arrays[f"{name}/top"] = np.array(layer.rounding.top)
    return arrays
