"""Choosing the grids of a low-precision network from the values that its convolutions see."""

from collections.abc import Callable, Iterable

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from rawlift.models.network import Network
from rawlift.models.parts import Conv, convolutions
from rawlift.models.rounding import Rounding
from rawlift.ops import use_backend

_SAMPLE = 4096  # Values kept of each map.
_SHARES = torch.logspace(0, -1.2, 24)


class _Observer(nn.Module):
    """Stands where a `Rounding` does."""

    def __init__(self, forward: Callable[..., Tensor]) -> None:
        super().__init__()
        self.forward = forward


def _best_share(values: Tensor, low: Tensor, high: Tensor, levels: int) -> Tensor:
    """For each row, the share of the range from `low` to `high` whose grid rounds it with the least error."""

    def error(share: Tensor) -> Tensor:
        step = (share * (high - low) / levels).clamp(min=1e-12)
        return ((values.clamp(share * low, share * high) / step).round() * step - values).square().sum(1)

    shares = _SHARES.to(values.device)
    return shares[torch.stack([error(share) for share in shares]).argmin(0)]


def _span(samples: list[Tensor], top: int) -> Tensor:
    """Each sample starts with its map's least and greatest value.

    Those are rare, so they would win or lose the whole range by chance. Instead the rest choose it, and it is widened
    towards them as far as the bits can afford: a clipped value spoils an edge, while a coarser grid only adds noise.
    """
    ends, values = torch.stack([sample[:2] for sample in samples]), torch.cat([sample[2:] for sample in samples])
    low, high = ends.min().clamp(max=0), ends.max().clamp(min=0)
    share = _best_share(values[None], low, high, top) ** (1 - top / 510)
    # A short side, such as GELU's below zero, is kept whole.
    return torch.stack([-low, high]).clamp(max=share * torch.maximum(-low, high))


@torch.no_grad()
def calibrate(model: Network, inputs: Iterable[Tensor]) -> None:
    layers = {layer: layer.rounding for layer in convolutions(model).values() if isinstance(layer.rounding, Rounding)}
    seen: dict[Conv, tuple[list[Tensor], list[Tensor]]] = {layer: ([], []) for layer in layers}
    generator = torch.Generator().manual_seed(0)

    def observe(layer: Conv, x: Tensor, base: Tensor | None, gain: Tensor | float | None) -> Tensor:
        x = F.gelu(x) if layer.gelu else x
        y = layer.product(x, layer.weight, layer.bias)
        for samples, values in zip(seen[layer], (x, y), strict=True):
            chosen = torch.randint(values.numel(), (_SAMPLE,), generator=generator).to(values.device)
            samples.append(torch.cat([values.amin()[None], values.amax()[None], values.take(chosen)]))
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
    for layer, rounding in layers.items():
        weight = layer.weight.flatten(1)
        limit = weight.abs().amax(1, keepdim=True)
        limit = limit.flatten() * _best_share(weight, -limit, limit, 2 * rounding.weight_top)
        rounding.set_ranges(limit, torch.stack([_span(samples, rounding.top) for samples in seen[layer]]))
