"""The typed data that flows between the other packages. Imports neither onnx nor numpy."""
