"""Choosing the grids of a low-precision network from the values that its convolutions see."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from rawlift.models.network import Network
from rawlift.models.parts import Conv, convolutions
from rawlift.models.rounding import Rounding
from rawlift.ops import use_backend

_SAMPLE = 4096  # Values kept of each map.
_GELU_FLOOR = 3.0  # GELU is as good as zero below minus this.
_FACTORS = 1, 0.8, 0.63, 0.5
_TIE = 0.002
_SHARES = torch.logspace(0, -1.2, 24)


class _Observer(nn.Module):
    """Stands where a `Rounding` does."""

    def __init__(self, forward: Callable[..., Tensor]) -> None:
        super().__init__()
        self.forward = forward


class _Seen(NamedTuple):
    spans: Tensor
    """Those that round the layer's own input and output best."""
    means: Tensor
    """Of each channel of its input."""


def _best_share(values: Tensor, low: Tensor, high: Tensor, levels: int) -> Tensor:
    """For each row, the share of the range from `low` to `high` whose grid rounds it with the least error."""

    def error(share: Tensor) -> Tensor:
        step = (share * (high - low) / levels).clamp(min=1e-12)
        return ((values.clamp(share * low, share * high) / step).round() * step - values).square().sum(1)

    shares = _SHARES.to(values.device)
    return shares[torch.stack([error(share) for share in shares]).argmin(0)]


def _span(samples: list[Tensor], top: int, only_for_gelu: bool) -> Tensor:
    """How far a grid should reach below and above zero. A short side, such as GELU's below zero, is kept whole."""
    values = torch.cat(samples).clamp(min=-_GELU_FLOOR if only_for_gelu else -torch.inf)
    low, high = values.min().clamp(max=0), values.max().clamp(min=0)
    reach = _best_share(values[None], low, high, top) * torch.maximum(-low, high)
    return torch.stack([-low, high]).clamp(max=reach)


def _observe(model: Network, layers: dict[Conv, Rounding], inputs: Sequence[Tensor]) -> dict[Conv, _Seen]:
    """In full precision."""
    seen: dict[Conv, tuple[list[Tensor], ...]] = {layer: ([], [], []) for layer in layers}
    generator, before_gelu, latest = torch.Generator().manual_seed(0), set(), dict[Tensor, Conv]()

    def observe(layer: Conv, x: Tensor, base: Tensor | None, gain: Tensor | float | None) -> Tensor:
        if layer.gelu:
            before_gelu.add(latest.get(x))
            x = F.gelu(x)
        y = layer.product(x, layer.weight, layer.bias)
        given, made, means = seen[layer]
        means.append(x.mean((0, 2, 3)))
        for samples, values in (given, x), (made, y):
            samples.append(values.take(torch.randint(values.numel(), (_SAMPLE,), generator=generator).to(x.device)))
        latest.clear()
        latest[y] = layer
        y = y if gain is None else gain * y
        return y if base is None else base + y

    try:
        for layer in layers:
            layer.rounding = _Observer(observe)
        with use_backend("plain"):
            for x in inputs:
                model(x)
    finally:
        for layer, rounding in layers.items():
            layer.rounding = rounding
    return {
        layer: _Seen(
            torch.stack([_span(given, layers[layer].top, False), _span(made, layers[layer].top, layer in before_gelu)]),
            torch.stack(means).mean(0),
        )
        for layer, (given, made, means) in seen.items()
    }


def _correct_bias(layer: Conv, rounding: Rounding, means: Tensor) -> None:
    """Take out the mean error of the rounded weights (Nagel et al., 2019), which would lay a grid over flat areas."""
    error = (rounding.integers(layer.weight) * rounding.steps() - layer.weight).sum((2, 3), keepdim=True)
    layer.bias.sub_(F.conv2d(means.view(1, -1, 1, 1), error, groups=layer.groups).flatten())


@torch.no_grad()
def calibrate(model: Network, inputs: Sequence[Tensor], loss: Callable[[], float]) -> None:
    """What suits each layer alone may not suit the result, so `loss` chooses one more factor for all the spans.

    Of factors that tie the smallest wins, since smooth areas, which weigh little in the loss, gain from finer steps.
    """
    layers = {layer: layer.rounding for layer in convolutions(model).values() if isinstance(layer.rounding, Rounding)}
    seen, limits = _observe(model, layers, inputs), {}
    for layer, rounding in layers.items():
        weight = layer.weight.flatten(1)
        largest = weight.abs().amax(1, keepdim=True)
        limits[layer] = largest.flatten() * _best_share(weight, -largest, largest, 2 * rounding.weight_top)

    def apply(factor: float) -> None:
        for layer, rounding in layers.items():
            spans = seen[layer].spans
            rounding.set_ranges(limits[layer], spans.clamp(max=spans.amax(1, keepdim=True) * factor))

    def tried(factor: float) -> float:
        apply(factor)
        return loss()

    apply(1)
    for layer, rounding in layers.items():
        _correct_bias(layer, rounding, seen[layer].means)
    losses = {factor: tried(factor) for factor in _FACTORS}
    enough = min(losses.values()) * (1 + _TIE)
    apply(min((factor for factor in _FACTORS if losses[factor] <= enough), default=1))
