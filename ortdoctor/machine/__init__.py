"""The hardware, the operating system, and what is installed on it."""
