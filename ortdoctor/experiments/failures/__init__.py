"""Finds out why a model fails, by changing one thing at a time."""
