"""Which nodes a provider leaves on the CPU, why, and the copies that follow."""
