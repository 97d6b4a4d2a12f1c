"""Reads the logs and profiles that other programs' sessions wrote."""
