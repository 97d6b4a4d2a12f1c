"""Finds the set of rewrites that is proven, and faster."""
