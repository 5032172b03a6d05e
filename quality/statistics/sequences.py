"""A lower bound on a mean that holds however often it is looked at.

Twenty gamblers each stake a fixed share of their wealth on every observation beating a target.
If the true mean is at or under it, their mean wealth ever reaches 1/alpha with probability at
most alpha (Ville 1939; Waudby-Smith & Ramdas 2024). Observations must be independent.
"""

from bisect import bisect_left
from collections import Counter
from collections.abc import Mapping
from math import exp, fsum, log, log1p
from typing import NamedTuple

_BETS = [(j + 0.5) / 20 for j in range(20)]
_BISECTIONS = 30
_NEEDED_MAX = 2**30


class WeightedValue(NamedTuple):
    """Both fields are from 0 to 1. The weight scales the stake, so the mean is weighted."""

    value: float
    weight: float = 1.0


# How often each value was observed. The order does not matter.
Observations = Mapping[WeightedValue, int]


def log_wealth(observations: Observations, target: float) -> float:
    """The log of the gamblers' mean wealth. It falls as the target rises."""
    gains = [(weight * (value / target - 1), n) for (value, weight), n in observations.items()]
    logs = [fsum(n * log1p(bet * gain) for gain, n in gains) for bet in _BETS]
    top = max(logs)
    return top + log(fsum(exp(one - top) for one in logs) / len(_BETS))


def clears(observations: Observations, target: float, alpha: float) -> bool:
    return target == 0 or log_wealth(observations, target) >= -log(alpha)


def lower_sequence(observations: Observations, alpha: float) -> float:
    """The highest target that the observations clear now. It can fall as more arrive."""
    low, high = 0.0, 1.0
    for _ in range(_BISECTIONS):
        middle = (low + high) / 2
        low, high = (middle, high) if clears(observations, middle, alpha) else (low, middle)
    return low


def more_needed(
    observations: Observations, target: float, alpha: float, weight: float = 1.0
) -> int | None:
    """The fewest further observations of 1 that would clear the target; None if no number."""

    def is_enough(more: int) -> bool:
        return clears(
            Counter(observations) + Counter({WeightedValue(1, weight): more}), target, alpha
        )

    return bisect_left(range(_NEEDED_MAX), True, key=is_enough) if is_enough(_NEEDED_MAX) else None
