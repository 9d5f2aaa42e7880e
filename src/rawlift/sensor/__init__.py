"""Bayer patterns, noise and colour, as pure functions."""
