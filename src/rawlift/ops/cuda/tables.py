"""The windows' tables, kept on the device, because neither the compiler nor a CUDA graph can follow NumPy."""

import functools

import torch
from torch import Tensor

from rawlift.ops.windows import table


@functools.cache
def _kept(key: tuple[int, bool, int, int, bool], device: torch.device) -> Tensor:
    return torch.tensor(table(*key), device=device)


@torch.library.custom_op("rawlift::cuda_table", mutates_args=())
def kept_table(size: int, triangles: bool, interval: int, margin: int, inverse: bool, device: torch.device) -> Tensor:
    return _kept((size, triangles, interval, margin, inverse), device).clone()


kept_table.register_fake(lambda *key: torch.empty(table(*key[:-1]).shape, dtype=torch.int64, device=key[-1]))
