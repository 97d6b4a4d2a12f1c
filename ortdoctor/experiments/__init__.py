"""Each says what it needs and costs, and returns a record."""
