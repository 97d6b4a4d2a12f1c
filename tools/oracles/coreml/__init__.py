"""The CoreML provider of a macOS wheel, run on Linux as far as its choice of nodes."""
