"""The experiments on what a model returns. Each finds one kind of fault, and its node."""
