"""Rules on what the model file itself shows."""
