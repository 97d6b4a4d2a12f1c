"""One object for each execution provider. Only these files know one from another."""
