"""Where a network runs, in what precision, and how large a tile it can take there."""

import contextlib
import contextvars
import copy
import math
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor

import torch
from torch import Tensor

from rawlift.errors import UsageError
from rawlift.models.cfat_layers import Unit
from rawlift.models.network import Network, RGBNetwork
from rawlift.models.uddsformer_layers import AttentionBlock, ConvUnit, LocalAttentionUpsampler
from rawlift.ops import current_backend

Forward = Callable[[Tensor], Tensor]

_SIDE = 1024
_WHOLE_BYTES = 2**30
_driver = ThreadPoolExecutor(1, "rawlift-gpu")
"""One lasting thread, because PyTorch keeps cuDNN's plans by thread, and making them takes most of a second."""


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
    if device.type != "cpu" and device.index is None:
        return torch.device(device.type, torch.accelerator.current_device_index())
    return device


@contextlib.contextmanager
def precision(device: torch.device) -> Iterator[None]:
    """On CUDA: bfloat16 where the backend and the device allow it, and true float32 for the rest, not TF32."""
    if device.type != "cuda":
        yield
        return
    half = current_backend() in ("bfloat16", "compiled") and torch.cuda.is_bf16_supported(including_emulation=False)
    cudnn = torch.backends.cudnn
    exact = cudnn.flags(cudnn.enabled, cudnn.benchmark, deterministic=cudnn.deterministic, allow_tf32=False)
    with torch.cuda.device(device), exact, torch.autocast("cuda", torch.bfloat16, half):
        yield


def compiles(device: torch.device) -> bool:
    return device.type == "cuda" and current_backend() == "compiled"


def compile_blocks(model: Network) -> None:
    """Each kind of block is compiled once for each shape, which takes far less time than the whole network would."""
    config = torch._dynamo.config
    config.recompile_limit = max(config.recompile_limit, 256)
    for module in model.modules():
        if isinstance(module, AttentionBlock | ConvUnit | LocalAttentionUpsampler | Unit):
            module.compile(dynamic=False)


def tile_side(model: Network, device: torch.device, workers: int) -> int:
    """Where whole maps are kept, memory limits a tile."""
    if model.size:  # So that a frame of that size is one tile.
        return max(2 * max(model.size) + 256, _SIDE)
    if model.streams and device.type == "cpu" and current_backend() != "plain":
        return _SIDE if model.scale < 4 else _SIDE * 7 // 8  # A row of enlarged tiles waits in memory to be written.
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
    elif weight.device != device or weight.dtype != torch.float32 or compiles(device):
        model = copy.deepcopy(model).to(device, torch.float32)
    with precision(device):
        fixed = [model.gates(survey.to(device))] if survey is not None and isinstance(model, RGBNetwork) else []
    if device.type == "cpu":
        yield lambda x: model(x, *fixed)
        return
    if compiles(device):
        compile_blocks(model)

    @torch.no_grad()
    def run(x: Tensor) -> Tensor:
        with precision(device):
            return model(x.to(device), *fixed).float().cpu()

    yield lambda x: _driver.submit(contextvars.copy_context().run, run, x).result()
