"""Free, declared and data-dependent shapes."""
