"""The parts of UDDSFormer, written in `rawlift.ops` alone so that they fuse. Equation numbers are the paper's."""

import torch
from torch import Tensor, nn

from rawlift import ops
from rawlift.models.config import Config
from rawlift.models.parts import Conv, Norm, PositionBias, depthwise, linear


class OffsetBranch(nn.Module):
    """One term of Eq. 3. It starts at zero, so sampling starts on the regular grid."""

    def __init__(self, width: int, size: int) -> None:
        super().__init__()
        self.depthwise, self.norm, self.project = depthwise(width, size), Norm(width), Conv(width, 2, gelu=True)
        nn.init.zeros_(self.project.weight)

    def forward(self, x: Tensor, base: Tensor | None = None) -> Tensor:
        return self.project(self.norm(self.depthwise(x)), base)


class AttentionBlock(nn.Module):
    """DDNA with GDM (Eq. 3 to 8), then an MLP."""

    def __init__(self, width: int, config: Config, shifted: bool) -> None:
        super().__init__()
        self.config, self.windows = config, ops.Windows(config.window, shift=config.window // 2 * shifted)
        heads, hidden, self.norm = width // config.head_width, config.mlp_ratio * width, Norm(width)
        if config.deformable:
            self.near, self.far = OffsetBranch(width, 3), OffsetBranch(width, 7)
        self.queries, self.pairs, self.project = linear(width, width), linear(width, 2 * width), linear(width, width)
        if config.directional:
            self.position_bias = nn.Parameter(torch.zeros(2, heads, 2 * config.window - 1))
        else:
            self.position = PositionBias(heads, self.windows)
        self.mlp_norm, self.expand, self.contract = Norm(width), linear(width, hidden), linear(hidden, width, gelu=True)

    def _attend(self, queries: Tensor, pairs: Tensor) -> Tensor:
        if not self.config.directional:
            return ops.window_attention(queries, pairs, self.position(), self.windows)
        position = torch.arange(self.config.window, device=self.position_bias.device)
        bias = self.position_bias[..., position[:, None] - position + self.config.window - 1]
        return ops.attention(queries, pairs, bias, self.windows.shift)

    def forward(self, x: Tensor) -> Tensor:
        u = self.norm(x)
        pairs = self.pairs(ops.sample(u, self.far(u, self.near(u)), self.config.reach) if self.config.deformable else u)
        x = self.project(self._attend(self.queries(u), pairs), x)
        return self.contract(self.expand(self.mlp_norm(x)), x)


class ConvUnit(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.first, self.second = Conv(width, width, 3), Conv(width, width, 3, gelu=True)

    def forward(self, x: Tensor) -> Tensor:
        return self.second(self.first(x), x)


class LocalAttentionUpsampler(nn.Module):
    """LAU (Eq. 9 to 12)."""

    def __init__(self, width: int, factor: int) -> None:
        super().__init__()
        self.factor, guide = factor, max(width // 2, 1)
        self.values, self.alpha = Conv(width, width, 3), nn.Parameter(torch.tensor(0.1))
        self.guide = nn.Sequential(Conv(width, guide, 3), Conv(guide, guide, 3, gelu=True), Conv(guide, 9, gelu=True))
        self.refine = nn.Sequential(depthwise(width, 3), Conv(width, width))

    def forward(self, x: Tensor) -> Tensor:
        values = self.values(x, gain=self.alpha)
        x = ops.enlarge(x, self.factor)
        return ops.relu(self.refine(ops.reassemble(values, self.guide(x), x, self.factor)))


class ShuffleUpsampler(nn.Module):
    def __init__(self, inputs: int, outputs: int, factor: int) -> None:
        super().__init__()
        self.factor, self.conv = factor, Conv(inputs, outputs * factor**2, 3)
        with torch.no_grad():  # All phases start alike, which leaves no checkerboard to unlearn.
            self.conv.weight.copy_(self.conv.weight[:: factor**2].repeat_interleave(factor**2, 0))

    def forward(self, x: Tensor) -> Tensor:
        return ops.shuffle(self.conv(x), self.factor)
