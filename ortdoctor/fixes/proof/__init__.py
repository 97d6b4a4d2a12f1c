"""Shows that a changed model computes what the original does, or says that it cannot."""
