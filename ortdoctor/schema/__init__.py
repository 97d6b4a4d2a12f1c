"""The records that a report stores. Imports neither onnx nor numpy."""
