"""Where a network runs, in what precision, and how large a tile it can take there."""

import contextlib
import copy
import math
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import torch
from torch import Tensor

from rawlift.errors import UsageError
from rawlift.models.network import Network, RGBNetwork
from rawlift.ops import current_backend

T = TypeVar("T")
Forward = Callable[[Tensor], Tensor]

_SIDE = 1024
_WHOLE_BYTES = 2**30


def find_device(name: str | None) -> torch.device:
    """The named device or, by default, the GPU if there is one."""
    gpu = torch.accelerator.current_accelerator(check_available=True)
    try:
        device = torch.device(name or gpu or "cpu")
    except RuntimeError as error:
        raise UsageError(f"{name!r} is not a device; try cpu, cuda, cuda:1 or mps") from error
    if device.type != "cpu" and (
        not gpu or device.type != gpu.type or (device.index or 0) >= torch.accelerator.device_count()
    ):
        raise UsageError(f"the device {name} is not available to this PyTorch")
    return device


def half_precision(device: torch.device) -> contextlib.AbstractContextManager[object]:
    """Autocast, on CUDA devices that have bfloat16. The CPU kernels choose their own precision."""
    wanted = device.type == "cuda" and current_backend() in ("bfloat16", "compiled")
    if wanted and torch.cuda.is_bf16_supported(including_emulation=False):
        return torch.autocast("cuda", torch.bfloat16)
    return contextlib.nullcontext()


def compiled(network: Callable[..., T], device: torch.device) -> Callable[..., T]:
    """On request, on CUDA: Triton kernels from torch.compile, replayed as CUDA graphs."""
    wanted = device.type == "cuda" and current_backend() == "compiled"
    return torch.compile(network, mode="reduce-overhead") if wanted else network


def tile_side(model: Network, device: torch.device, workers: int) -> int:
    """Where whole maps are kept, memory limits a tile."""
    if model.size:  # So that a frame of that size is one tile.
        return max(2 * max(model.size) + 256, _SIDE)
    if model.streams and device.type == "cpu" and current_backend() != "plain":
        return _SIDE
    budget = _WHOLE_BYTES // workers if device.type == "cpu" else _WHOLE_BYTES
    if device.type == "cuda":
        budget = torch.cuda.mem_get_info(device)[0] // 2
    return min(max(math.isqrt(budget // model.bytes_per_pixel) - 2 * model.halo, 4 * model.halo), 2 * _SIDE)


@contextlib.contextmanager
def placed(model: Network, device: torch.device, survey: Tensor | None = None) -> Iterator[Forward]:
    """The model's forward pass on a device, from and to CPU tensors, for any thread. The model is left as it is.

    Its channel attention pools over `survey`, if there is one.
    """
    weight = next(model.parameters(), None)
    if weight is None:  # Another runtime holds the weights.
        device = torch.device("cpu")
    elif weight.device != device or weight.dtype != torch.float32:
        model = copy.deepcopy(model).to(device, torch.float32)
    fixed = [model.gates(survey.to(device))] if survey is not None and isinstance(model, RGBNetwork) else []
    if device.type == "cpu":
        yield lambda x: model(x, *fixed)
        return
    network = compiled(model, device)
    precision = half_precision(device)

    def run(x: Tensor) -> Tensor:
        with torch.no_grad(), precision:
            return network(x.to(device), *fixed).float().cpu()

    with ThreadPoolExecutor(1) as owner:  # One tile at a time, and CUDA graphs belong to the thread that made them.
        yield lambda x: owner.submit(run, x).result()
