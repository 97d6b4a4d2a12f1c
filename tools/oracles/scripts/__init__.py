"""Programs for the Python that holds the provider. They import only ONNX Runtime."""
