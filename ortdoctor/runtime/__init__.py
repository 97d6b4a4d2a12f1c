"""Finds a runtime, drives it in a worker process, and reads what it writes."""
