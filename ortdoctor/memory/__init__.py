"""How much memory a model needs, worked out from its graph."""
