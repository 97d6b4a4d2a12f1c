"""From a profiler's trace to where the time goes."""
