"""Runs a decoder as it is really run, with its cache fed back."""
