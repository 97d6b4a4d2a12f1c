"""The search for the set-up that serves the most items a second."""
