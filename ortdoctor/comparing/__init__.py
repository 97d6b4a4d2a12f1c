"""Runs a variant, and compares, bisects or races variants. Every diagnosis is built from these."""
