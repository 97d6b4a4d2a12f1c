"""Evidence to findings. The rules are pure functions: no I/O and no ONNX Runtime."""
