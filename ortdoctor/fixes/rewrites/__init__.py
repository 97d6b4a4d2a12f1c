"""The rewrites that `fix` tries by default, one in each file."""
