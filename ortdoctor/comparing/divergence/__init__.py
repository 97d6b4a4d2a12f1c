"""Finds the nodes at which two variants part, whatever their tensors are called."""
