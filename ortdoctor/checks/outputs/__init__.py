"""What a model returns."""
