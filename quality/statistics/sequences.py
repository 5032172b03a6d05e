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


class Observation(NamedTuple):
    """Both are from 0 to 1. A weight scales the stake, so the bound is on the weighted mean."""

    value: float
    weight: float = 1.0


# How often each was made. Their order does not matter.
Observations = Mapping[Observation, int]


def log_wealth(observations: Observations, target: float) -> float:
    """It falls as the target rises, and rises with any observation's value."""
    gains = [(weight * (value / target - 1), n) for (value, weight), n in observations.items()]
    logs = [fsum(n * log1p(bet * gain) for gain, n in gains) for bet in _BETS]
    top = max(logs)
    return top + log(fsum(exp(one - top) for one in logs) / len(_BETS))


def clears(observations: Observations, target: float, alpha: float) -> bool:
    return target == 0 or log_wealth(observations, target) >= -log(alpha)


def lower_sequence(observations: Observations, alpha: float) -> float:
    """The highest target that they clear now, which may be less than they cleared before."""
    low, high = 0.0, 1.0
    for _ in range(_BISECTIONS):
        middle = (low + high) / 2
        low, high = (middle, high) if clears(observations, middle, alpha) else (low, middle)
    return low


def more_needed(
    observations: Observations, target: float, alpha: float, weight: float = 1.0
) -> int | None:
    """The fewest further observations, all of them 1, that would clear it. None if none would."""

    def is_enough(more: int) -> bool:
        return clears(
            Counter(observations) + Counter({Observation(1, weight): more}), target, alpha
        )

    return bisect_left(range(_NEEDED_MAX), True, key=is_enough) if is_enough(_NEEDED_MAX) else None
