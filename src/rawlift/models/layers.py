"""The parts of UDDSFormer, written in `rawlift.ops` alone so that they fuse. Equation numbers are the paper's."""

import torch
from torch import Tensor, nn

from rawlift import ops
from rawlift.models.config import Config


class Conv(nn.Conv2d):
    """base + conv(x), on GELU(x) if asked. At size 1 it is a linear layer."""

    bias: nn.Parameter

    def __init__(self, inputs: int, outputs: int, size: int = 1, *, gelu: bool = False, exact: bool = False) -> None:
        super().__init__(inputs, outputs, size, padding=size // 2)
        self.gelu, self.exact = gelu, exact
        nn.init.zeros_(self.bias)

    def forward(self, x: Tensor, base: Tensor | None = None) -> Tensor:
        return ops.conv(x, self.weight, self.bias, base, gelu=self.gelu, exact=self.exact)


class Depthwise(nn.Conv2d):
    bias: nn.Parameter

    def __init__(self, width: int, size: int) -> None:
        super().__init__(width, width, size, padding=size // 2, groups=width)

    def forward(self, x: Tensor) -> Tensor:
        return ops.depthwise(x, self.weight, self.bias)


class Norm(nn.LayerNorm):
    def forward(self, x: Tensor) -> Tensor:
        return ops.layer_norm(x, self.weight, self.bias)


class OffsetBranch(nn.Module):
    """One term of Eq. 3. It starts at zero, so sampling starts on the regular grid."""

    def __init__(self, width: int, size: int) -> None:
        super().__init__()
        self.depthwise, self.norm, self.project = Depthwise(width, size), Norm(width), Conv(width, 2, gelu=True)
        nn.init.zeros_(self.project.weight)

    def forward(self, x: Tensor, base: Tensor | None = None) -> Tensor:
        return self.project(self.norm(self.depthwise(x)), base)


class AttentionBlock(nn.Module):
    """DDNA with GDM (Eq. 3 to 8), then an MLP."""

    def __init__(self, width: int, config: Config, shifted: bool) -> None:
        super().__init__()
        self.window, self.reach, self.shift = config.window, config.reach, config.window // 2 * shifted
        self.norm, self.near, self.far = Norm(width), OffsetBranch(width, 3), OffsetBranch(width, 7)
        self.queries, self.pairs, self.project = Conv(width, width), Conv(width, 2 * width), Conv(width, width)
        self.position_bias = nn.Parameter(torch.zeros(2, width // config.head_width, 2 * config.window - 1))
        hidden = config.mlp_ratio * width
        self.mlp_norm, self.expand, self.contract = Norm(width), Conv(width, hidden), Conv(hidden, width, gelu=True)
        for layer in (self.queries, self.pairs, self.project, self.expand, self.contract):
            nn.init.normal_(layer.weight, std=0.02)

    def forward(self, x: Tensor) -> Tensor:
        u = self.norm(x)
        pairs = self.pairs(ops.sample(u, self.far(u, self.near(u)), self.reach))
        position = torch.arange(self.window, device=self.position_bias.device)
        bias = self.position_bias[..., position[:, None] - position + self.window - 1]
        x = self.project(ops.attention(self.queries(u), pairs, bias, self.shift), x)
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
        self.refine = nn.Sequential(Depthwise(width, 3), Conv(width, width))

    def forward(self, x: Tensor) -> Tensor:
        values = ops.conv(x, self.alpha * self.values.weight, self.alpha * self.values.bias)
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
