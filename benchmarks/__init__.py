"""Measurements for the docs. Run them from the repository's root, as in `python -m benchmarks.speed`."""
