"""What `torch.compile` takes on CUDA in place of the plain definitions."""
