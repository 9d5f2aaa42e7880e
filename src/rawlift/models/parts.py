"""The layers that both families are made of, written in `rawlift.ops` alone so that they fuse."""

import torch
from torch import Tensor, nn

from rawlift import ops
from rawlift.models.rounding import Rounding
from rawlift.ops import Windows


class Conv(nn.Conv2d):
    """base + gain * conv(x), on GELU(x) if asked. At size 1 it is a linear layer."""

    bias: nn.Parameter

    def __init__(
        self, inputs: int, outputs: int, size: int = 1, *, gelu: bool = False, exact: bool = False, groups: int = 1
    ) -> None:
        super().__init__(inputs, outputs, size, padding=size // 2, groups=groups)
        self.gelu, self.exact = gelu, exact
        self.rounding: nn.Module | None = None
        nn.init.zeros_(self.bias)

    def product(
        self, x: Tensor, weight: Tensor, bias: Tensor, base: Tensor | None = None, gelu: bool = False
    ) -> Tensor:
        if self.groups == 1:
            return ops.conv(x, weight, bias, base, gelu=gelu, exact=self.exact)
        out = ops.depthwise(ops.gelu(x) if gelu else x, weight, bias)
        return out if base is None else ops.add(out, base)

    def forward(self, x: Tensor, base: Tensor | None = None, gain: Tensor | float | None = None) -> Tensor:
        if self.rounding is not None:
            return self.rounding(self, x, base, gain)
        weight, bias = (self.weight, self.bias) if gain is None else (gain * self.weight, gain * self.bias)
        return self.product(x, weight, bias, base, self.gelu)


def depthwise(width: int, size: int, gelu: bool = False) -> Conv:
    return Conv(width, width, size, gelu=gelu, groups=width)


def linear(inputs: int, outputs: int, gelu: bool = False) -> Conv:
    """Initialised as a transformer's are."""
    layer = Conv(inputs, outputs, gelu=gelu)
    nn.init.normal_(layer.weight, std=0.02)
    return layer


def convolutions(model: nn.Module) -> dict[str, Conv]:
    return {name: layer for name, layer in model.named_modules() if isinstance(layer, Conv)}


def add_rounding(model: nn.Module, bits: str | None) -> None:
    if bits:
        for layer in convolutions(model).values():
            layer.rounding = Rounding(layer.out_channels, bits)


class Norm(nn.LayerNorm):
    def forward(self, x: Tensor) -> Tensor:
        return ops.layer_norm(x, self.weight, self.bias)


class PositionBias(nn.Module):
    """A learned logit for each head and each offset from key to query.

    Without `true_offsets`, a triangle's tokens count as those of a square, in their order.
    """

    def __init__(self, heads: int, windows: Windows, true_offsets: bool = False) -> None:
        super().__init__()
        shape = Windows(windows.size, windows.triangles and true_offsets, margin=windows.margin)
        self.shape, self.reach = shape, shape.period + shape.margin - 1
        self.table = nn.Parameter(0.02 * torch.randn(heads, (2 * self.reach + 1) ** 2))

    def forward(self) -> Tensor:
        """(kinds, heads, queries, keys)."""
        places = (self.shape.places(self.table.device, keys) for keys in (False, True))
        queries, keys = (each[..., 0] * (2 * self.reach + 1) + each[..., 1] for each in places)
        rows = queries[:, :, None] - keys[:, None] + self.table.shape[1] // 2
        return self.table.index_select(1, rows.flatten()).view(-1, *rows.shape).transpose(0, 1)
