"""Makes realistic inputs for a model, and finds ones that it accepts."""
