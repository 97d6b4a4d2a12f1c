"""Faults from public bug reports that show in the model file."""
