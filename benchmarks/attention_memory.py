"""Section 2.2 of the UDDSFormer paper: one shifted block's memory on 128 x 128 features, in plain float32 PyTorch."""

import itertools

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.profiler import profile

from benchmarks.timing import table
from rawlift.models.config import Config
from rawlift.models.uddsformer_layers import AttentionBlock


@torch.no_grad()
def _mebibytes(window: int, directional: bool, backend: SDPBackend = SDPBackend.MATH) -> tuple[float, float]:
    """The largest single allocation, and the most that is allocated at once."""
    block, x = AttentionBlock(64, Config(window=window, directional=directional), True), torch.rand(1, 64, 128, 128)
    with sdpa_kernel(backend), profile(profile_memory=True) as record:
        block(x)
    events = sorted(record.profiler.kineto_results.events(), key=lambda event: event.start_ns())
    changes = [event.nbytes() for event in events if event.name() == "[memory]"]
    return max(changes) / 2**20, max(itertools.accumulate(changes)) / 2**20


if __name__ == "__main__":
    kinds = {"dense": (False,), "dense, fused": (False, SDPBackend.FLASH_ATTENTION), "directional": (True,)}
    rows = (
        [side, kind, *(f"{size:.0f}" for size in _mebibytes(side, *kinds[kind]))]
        for side in (8, 16, 32)
        for kind in kinds
    )
    table(["window", "attention", "largest tensor, MiB", "peak, MiB"], rows)
