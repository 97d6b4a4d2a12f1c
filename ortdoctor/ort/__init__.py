"""ONNX Runtime: installing it, driving it in a worker process, and reading what it writes."""
