"""Explains the warnings and errors in logs."""
