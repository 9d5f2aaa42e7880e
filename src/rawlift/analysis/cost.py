"""What a network costs, by module: parameters, multiply-adds and the memory of its maps."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor, nn

from rawlift import ops
from rawlift.errors import require
from rawlift.models.config import Config
from rawlift.models.network import Network
from rawlift.models.presets import build

# For each value of the result. A norm takes one each for the variance, the division and the affine map.
_MACS: dict[str, Callable[..., int]] = {
    "conv": lambda weight, *_: weight[0].numel(),
    "depthwise": lambda weight, *_: weight[0].numel(),
    "attention": lambda _, bias, __: 4 * bias.shape[3],
    "window_attention": lambda _, bias, __: 2 * bias.shape[3],
    "layer_norm": lambda *_: 3,
    "sample": lambda *_: 4,
    "enlarge": lambda *_: 4,
    "reassemble": lambda *_: 9,
}


@dataclass
class Cost:
    parameters: int = 0
    macs: int = 0
    activation_bytes: int = 0
    """Of every operation's result and of the attention probabilities, in float32, if none were freed."""


def example_shape(model: Network, width: int, height: int) -> tuple[int, int, int, int]:
    """The input for a mosaic or picture of this size, padded to the network's multiple."""
    require(0 < min(width, height) <= max(width, height) <= 2**15, f"{width}x{height}: sides run from 1 to 32768")
    config = model.config
    channels, packing = (config.inputs, 2) if isinstance(config, Config) else (3, 1)
    rows, columns = (-(-side // (packing * config.multiple)) * config.multiple for side in (height, width))
    return 1, channels, rows, columns


def costs(model: Network, width: int, height: int) -> dict[str, Cost]:
    """By module name, with "" for the whole. A module's figures include its children's. Nothing is computed."""
    with torch.device("meta"):
        model, running = build(replace(model.config, bits=None)).to("meta").eval(), [""]
    found = {name: Cost(sum(p.numel() for p in module.parameters())) for name, module in model.named_modules()}

    def enter(name: str) -> Callable[..., None]:
        return lambda *_: running.append(name)

    def leave(_: nn.Module, *__: Any) -> None:
        running.pop()

    def count(definition: Callable[..., Tensor], x: Tensor, *arguments: Any, **options: Any) -> Tensor:
        out, operation = definition(x, *arguments, **options), definition.__name__
        each, values = _MACS.get(operation, lambda *_: 0)(*arguments), out.numel()
        if "attention" in operation:
            values += out[:, 0].numel() * arguments[1].shape[1] * each // 2
        parts = running[-1].split(".")
        for name in {".".join(parts[:length]) for length in range(len(parts) + 1)}:
            found[name].macs += each * out.numel()
            found[name].activation_bytes += 4 * values
        return out

    for name, module in model.named_modules():
        module.register_forward_pre_hook(enter(name))
        module.register_forward_hook(leave)
    with torch.no_grad(), ops.intercept(count):
        model(torch.empty(example_shape(model, width, height), device="meta"))
    return found
