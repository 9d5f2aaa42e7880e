"""Clocks and tables."""

import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Mapping

# A child inherits its parent's peak memory, so a small process stands between.
_LAUNCHER = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def race(jobs: Mapping[str, Callable[[], object]], rounds: int = 4) -> dict[str, float]:
    """Each job's best time. They take turns, so that a busy moment of the machine costs all alike."""
    best = dict.fromkeys(jobs, float("inf"))
    for _ in range(rounds):
        for name, job in jobs.items():
            start = time.perf_counter()
            job()
            best[name] = min(best[name], time.perf_counter() - start)
    return best


def run_python(*arguments: object) -> tuple[float, float]:
    """The seconds and the peak gigabytes of a new process."""
    command = [sys.executable, "-c", _LAUNCHER, sys.executable, *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, text=True)
    if result.returncode:
        raise RuntimeError(result.stderr)
    seconds, peak = map(float, result.stdout.split())
    return seconds, peak * (1 if sys.platform == "darwin" else 1024) / 1e9


def table(heads: Iterable[str], rows: Iterable[Iterable[object]]) -> None:
    """Print Markdown, each row as it comes."""
    heads = list(heads)
    print("\n|", " | ".join(heads), "|\n" + "|---" * len(heads) + "|", flush=True)
    for row in rows:
        print("|", " | ".join(map(str, row)), "|", flush=True)
