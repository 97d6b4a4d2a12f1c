"""Benchmarks, each run with `python -m tools.benchmarks.NAME`."""
