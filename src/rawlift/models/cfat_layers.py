"""The parts of CFAT. Equation numbers are the paper's."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from rawlift import ops
from rawlift.errors import require
from rawlift.models.cfat_config import CFATConfig
from rawlift.models.parts import Conv, Norm, PositionBias, depthwise, linear
from rawlift.ops import Windows


class WindowAttention(nn.Module):
    """Multi-head self-attention within windows, on (batch, channel, row, column) tensors."""

    def __init__(self, width: int, heads: int, windows: Windows, true_offsets: bool = False) -> None:
        super().__init__()
        require(heads >= 1 and width % heads == 0, "width must be a multiple of heads")
        self.windows, self.position = windows, PositionBias(heads, windows, true_offsets)
        self.queries, self.pairs, self.project = linear(width, width), linear(width, 2 * width), linear(width, width)

    def attend(self, x: Tensor) -> Tensor:
        """All but the last projection."""
        return ops.window_attention(self.queries(x), self.pairs(x), self.position(), self.windows)


class TriangularAttention(WindowAttention):
    """Self-attention within the four triangles of each square of side 2 * size, for use in any network.

    It maps (batch, width, rows, columns) to the same shape. Rows and columns must be multiples of
    2 * size * interval. No token attends across the wrap-around of the `shift`.
    """

    def __init__(
        self, width: int, heads: int, size: int = 16, shift: int = 0, interval: int = 1, true_offsets: bool = True
    ) -> None:
        super().__init__(width, heads, Windows(size, True, interval, shift), true_offsets)

    def forward(self, x: Tensor) -> Tensor:
        period = self.windows.period
        require(x.shape[2] % period == x.shape[3] % period == 0, f"rows and columns must be multiples of {period}")
        return self.project(self.attend(x))


class Gates:
    """The logits of each channel attention in turn: those given or, failing that, pooled from the features."""

    def __init__(self, given: Sequence[Tensor] = ()) -> None:
        self.given, self.used = given, list[Tensor]()

    def take(self, block: "ChannelBlock", y: Tensor) -> Tensor:
        self.used.append(self.given[len(self.used)] if self.given else block.logits(y))
        return self.used[-1]


class ChannelBlock(nn.Module):
    """CWAB."""

    def __init__(self, config: CFATConfig) -> None:
        super().__init__()
        width, inner, few = config.width, config.width // config.squeeze, config.width // config.gate_squeeze
        if config.cwab == "separable":
            self.body = nn.Sequential(
                depthwise(width, 3), Conv(width, inner), depthwise(inner, 3, gelu=True), Conv(inner, width)
            )
        else:
            self.body = nn.Sequential(Conv(width, inner, 3), Conv(inner, width, 3, gelu=True))
        self.squeeze, self.excite = Conv(width, few), Conv(few, width)

    def logits(self, y: Tensor) -> Tensor:
        return self.excite(ops.relu(self.squeeze(ops.pool(y))))


class Unit(nn.Module):
    """Eq. 4 to 7. With overlapping windows and no `weight` for a CWAB, it is the OCFAB."""

    def __init__(self, config: CFATConfig, windows: Windows, weight: float | None = None, drop: float = 0) -> None:
        super().__init__()
        width, hidden, self.weight, self.drop = config.width, config.mlp_ratio * config.width, weight or 0.0, drop
        self.norm, self.attention = Norm(width), WindowAttention(width, config.heads, windows, config.true_offsets)
        self.channels = None if weight is None or config.cwab == "none" else ChannelBlock(config)
        self.mlp_norm, self.expand, self.contract = Norm(width), linear(width, hidden), linear(hidden, width, gelu=True)

    @property
    def drops(self) -> bool:
        return self.drop > 0 and self.training and torch.is_grad_enabled()

    def _add(self, layer: Conv, x: Tensor, base: Tensor) -> Tensor:
        """With stochastic depth while training."""
        if not self.drops:
            return layer(x, base)
        return base + layer(x) * nn.functional.dropout(base.new_ones(len(base), 1, 1, 1), self.drop)

    def forward(self, x: Tensor, gates: Gates) -> Tensor:
        u = self.norm(x)
        attended = self.attention.attend(u)
        if self.channels is not None:
            y = self.channels.body(u)
            x = ops.gate(y, gates.take(self.channels, y), x, self.weight)
        x = self._add(self.attention.project, attended, x)
        return self._add(self.contract, self.expand(self.mlp_norm(x)), x)


class Block(nn.Module):
    """DWAB or SWAB (Eq. 2)."""

    def __init__(self, config: CFATConfig, index: int) -> None:
        super().__init__()
        interval = config.interval or 1 if config.groups[index] == "s" else 1
        count, self.units = len(config.units), nn.ModuleList()
        for i, letter in enumerate(config.units):
            size, weight = (config.triangle, config.beta) if letter == "t" else (config.window, config.alpha)
            windows = Windows(size, letter == "t", interval, config.shifts[i % len(config.shifts)])
            depth = (index * count + i) / max(len(config.groups) * count - 1, 1)
            self.units.append(Unit(config, windows, weight, config.drop_path * depth))
        overlapping = Windows(config.window, margin=int(config.overlap * config.window) // 2)
        self.overlapping = Unit(config, overlapping) if config.ocfab else None
        self.conv = Conv(config.width, config.width, 3)

    def forward(self, x: Tensor, gates: Gates) -> Tensor:
        y = x
        for unit in filter(None, [*self.units, self.overlapping]):
            y = unit(y, gates)
        return self.conv(y, x)


class Tail(nn.Module):
    def __init__(self, width: int, scale: int) -> None:
        super().__init__()
        self.factor, self.narrow, self.head = 3 if scale == 3 else 2, Conv(width, 64, 3), Conv(64, 3, 3, exact=True)
        self.enlarge = nn.ModuleList(Conv(64, 64 * self.factor**2, 3) for _ in range(scale // 2))

    def forward(self, x: Tensor) -> Tensor:
        x = ops.relu(self.narrow(x), 0.01)
        for conv in self.enlarge:
            x = ops.shuffle(conv(x), self.factor)
        return self.head(x)
