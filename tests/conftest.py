import os
from contextlib import contextmanager
from pathlib import Path

import pytest
import torch
from hypothesis import settings

if "PYTEST_XDIST_WORKER" in os.environ:  # Each worker, and what it starts, keeps to one core unless a test asks.
    os.environ["OMP_NUM_THREADS"] = "1"
    torch.set_num_threads(1)
if not torch.cuda.is_available():  # Triton reads this when it is first imported, which PyTorch may do at any time.
    os.environ["TRITON_INTERPRET"] = "1"
settings.register_profile("rawlift", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("rawlift")


@pytest.fixture(scope="session")
def shared():
    """Benchmark pictures and real sensor data: other people's files, kept beside the repository."""
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("needs the benchmark and sensor data in ../shared/data")
    return folder


@pytest.fixture
def threads():
    @contextmanager
    def using(count):
        usual = torch.get_num_threads()
        torch.set_num_threads(count)
        try:
            yield
        finally:
            torch.set_num_threads(usual)

    return using
