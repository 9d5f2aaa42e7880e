"""The networks, their presets, the weights file and the shipped weights."""
