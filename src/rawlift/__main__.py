"""The `rawlift` process."""

import gc
import os
import sys

from rawlift.cli import main


def run() -> None:
    # Collecting among the objects of PyTorch and Numba would cost half a second at import and a second at exit.
    gc.set_threshold(500_000)
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # NumPy's matrices are tiny here, and its idle threads spin.
    status = main()
    gc.freeze()
    sys.exit(status)


if __name__ == "__main__":
    run()
