"""Faults in the machine, or in how the runtime is installed."""
