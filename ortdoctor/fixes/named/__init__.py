"""The fixes that a flag asks for, or that a model needs before it loads."""
