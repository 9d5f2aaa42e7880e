"""Simulated low precision: a convolution's weights, input and output on learned grids."""

from typing import TYPE_CHECKING

import torch
from torch import Tensor, nn

from rawlift import ops
from rawlift.models.config import parse_bits

if TYPE_CHECKING:
    from rawlift.models.parts import Conv

_PACE = 8  # Grids are learned as logarithms over this, so that they move fast enough at the weights' rate.


class Rounding(nn.Module):
    """Weights are symmetric with a step for each channel. Activations have one step and a zero point."""

    def __init__(self, channels: int, bits: str) -> None:
        super().__init__()
        weight_bits, activation_bits = parse_bits(bits)
        self.weight_top, self.top = 2 ** (weight_bits - 1) - 1, 2**activation_bits - 1
        self.limits = nn.Parameter(torch.zeros(channels))
        self.spans = nn.Parameter(torch.zeros(2, 2))

    @torch.no_grad()
    def set_ranges(self, limits: Tensor, spans: Tensor) -> None:
        """Each channel's largest weight, and for input and output how far the range goes below and above zero."""
        self.limits.copy_(limits.clamp(min=1e-6).log() / _PACE)
        self.spans.copy_(spans.clamp(min=1e-6).log() / _PACE)

    def steps(self) -> Tensor:
        return (_PACE * self.limits).exp().view(-1, 1, 1, 1) / self.weight_top

    def integers(self, weight: Tensor) -> Tensor:
        return torch.fake_quantize_per_tensor_affine(weight / self.steps(), 1.0, 0, -self.weight_top, self.weight_top)

    def grids(self) -> Tensor:
        """The step and the zero point of the input, and of the output."""
        below, above = (_PACE * self.spans).exp().T
        step = (below + above) / self.top
        return torch.stack([step, torch.fake_quantize_per_tensor_affine(below / step, 1.0, 0, 0, self.top)], 1)

    @property
    def input_scale(self) -> Tensor:
        return self.grids()[0, 0].detach()

    def forward(self, layer: "Conv", x: Tensor, base: Tensor | None, gain: Tensor | float | None) -> Tensor:
        (before, after), steps = self.grids(), self.steps()
        bias: Tensor = layer.bias
        if gain is not None:
            steps, bias, after = gain * steps, gain * bias, torch.stack([gain * after[0], after[1]])
        rounded = ops.quantize(x, before, self.top, gelu=layer.gelu)
        product = layer.product(rounded, self.integers(layer.weight) * steps, bias)
        return ops.quantize(product, after, self.top, base, steps=steps)
