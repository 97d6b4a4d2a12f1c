"""Model transforms, and the proof that each must pass."""
