"""What happens to a finished Report: rendering, storing, comparing, redacting and gating."""
