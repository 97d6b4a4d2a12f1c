"""Changes to a model, the proof that each must pass, and the search among them."""
