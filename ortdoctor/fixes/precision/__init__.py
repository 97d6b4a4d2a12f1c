"""Lowers a model's precision on request, within a budget of error."""
