"""Numba kernels for the operations in `rawlift.ops.plain`; docs/architecture.md explains how they fit together."""
