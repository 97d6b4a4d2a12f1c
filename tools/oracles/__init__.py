"""The real CUDA and DirectML providers, run with no GPU. The product never loads any of this."""
