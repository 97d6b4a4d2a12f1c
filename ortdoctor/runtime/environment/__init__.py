"""Examines the machine, and the Python environment that holds the runtime."""
