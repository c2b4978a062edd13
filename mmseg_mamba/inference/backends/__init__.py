"""Runs a network on a batch of images, in PyTorch or in ONNX Runtime."""
