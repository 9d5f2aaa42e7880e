"""ONNX files, their test vectors, and integer dumps."""
