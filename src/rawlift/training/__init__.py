"""Recipes, sampling, the optimiser and the training loop."""
