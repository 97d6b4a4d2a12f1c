"""Cuts a fault down to the fewest nodes that still show it."""
