"""Timed experiments on a live runtime."""
