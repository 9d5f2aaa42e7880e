"""Runs a model over a frame: restore, develop, tiling and batches."""
