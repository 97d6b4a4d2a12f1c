"""Rules that explain the errors in someone else's log."""
