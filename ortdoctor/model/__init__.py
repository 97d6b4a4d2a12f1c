"""From a file to facts, without loading the weights."""
