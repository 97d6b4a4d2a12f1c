"""Number types and quantization."""
