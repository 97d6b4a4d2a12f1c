"""How long steps talk to whoever is waiting, and how they keep to a time limit."""

import time


class Progress:
    """Ignores everything. The command line overrides both methods."""

    def step(self, text: str) -> None:
        """Say what is being done now. The next step replaces it."""

    def notice(self, text: str) -> None:
        """Say something that should stay on the screen."""


class Budget:
    """A span of wall-clock time that starts now."""

    def __init__(self, seconds: float) -> None:
        self._end = time.monotonic() + seconds

    @property
    def left(self) -> float:
        return max(0.0, self._end - time.monotonic())

    def share(self, fraction: float, at_most: float = float("inf")) -> "Budget":
        """A part of what is left, for one experiment."""
        return Budget(min(self.left * fraction, at_most))


class OutOfTime(Exception):
    """A deadline has passed. It is raised only between steps."""
