"""Models that do not load, or that cost time as they load."""
