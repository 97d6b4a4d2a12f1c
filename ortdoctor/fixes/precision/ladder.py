"""Orders the changes of single layers by the error that each adds for the time that it saves."""

from collections.abc import Mapping, Sequence
from itertools import accumulate
from typing import Generic, NamedTuple, TypeVar

Choice = TypeVar("Choice")


class Effect(NamedTuple):
    saving: float
    """A share of the run."""
    noise: float
    """The square of the error, since the errors of layers add up as squares do."""


class Ladder(Generic[Choice]):
    """Rung 0 changes nothing. Each rung above it is the cheapest way to save more time."""

    def __init__(self, effects: Mapping[str, Mapping[Choice, Effect]]) -> None:
        moves = [(key, *move) for key, own in effects.items() for move in _worthwhile(own)]
        self._moves = sorted(moves, key=lambda move: _price(move[2]))
        self.savings = [0.0, *accumulate(move[2].saving for move in self._moves)]
        self.noises = [0.0, *accumulate(move[2].noise for move in self._moves)]
        self.top = len(self._moves)

    def plan(self, rung: int) -> dict[str, Choice]:
        return {key: choice for key, choice, _ in self._moves[:rung]}


def _price(effect: Effect) -> float:
    return effect.noise / effect.saving


def _worthwhile(effects: Mapping[Choice, Effect]) -> Sequence[tuple[Choice, Effect]]:
    """From float to the fastest choice, at rising prices, each as a change from the one before."""
    now, moves = Effect(0, 0), []
    while changes := {
        choice: Effect(effect.saving - now.saving, effect.noise - now.noise)
        for choice, effect in effects.items()
        if effect.saving > now.saving
    }:
        best = min(changes, key=lambda choice: (_price(changes[choice]), -changes[choice].saving))
        moves.append((best, changes[best]))
        now = effects[best]
    return moves
