"""What happens to a finished Report: storing, comparing, redacting and gating."""
