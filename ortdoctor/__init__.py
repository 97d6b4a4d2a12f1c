"""Find out why an ONNX model is slow, or will fail, under ONNX Runtime."""

__version__ = "0.1.0"
