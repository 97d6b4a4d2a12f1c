"""Commands for maintainers: benchmarks, oracles and table generation."""
