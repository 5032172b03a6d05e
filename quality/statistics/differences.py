"""The difference between two pass rates, new less old, with an interval that decides.

An interval leaves out 0 only if an exact test agrees, so a few cases never give a winner.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from math import exp, fsum, hypot, lgamma, log, sqrt
from statistics import NormalDist
from typing import NamedTuple, Self

from .intervals import mcnemar, wilson

_NORMAL = NormalDist()
# A sequence is narrowest at about a thousand cases.
_RHO = 0.01
# Fewer clusters than this say too little about how alike their cases are.
_CLUSTERS_MIN = 30


class CaseCluster(NamedTuple):
    """Cases that are not independent of each other, such as the turns of a conversation."""

    # The weight of its passes; for pairs, those gained less those lost.
    score: float
    weight: float
    cases: int


# How many there are of each. A forecast has fractions.
Clusters = Mapping[CaseCluster, float]


def critical_z(alpha: float, n: float, polled: bool) -> float:
    """With `polled`, it holds however often one looks (Waudby-Smith et al. 2024)."""
    if not polled:
        return _NORMAL.inv_cdf(1 - alpha / 2)
    return sqrt(2 * (n * _RHO + 1) / (n * _RHO) * log(sqrt(n * _RHO + 1) / alpha))


@dataclass(frozen=True)
class PairedDifference:
    """On the same inputs: Agresti and Min's (2005) interval, and McNemar's exact test."""

    clusters: Clusters

    @cached_property
    def n(self) -> float:
        return sum(self.clusters.values())

    def limits(self, z: float) -> tuple[float, float]:
        size = fsum(one.weight * count for one, count in self.clusters.items()) / self.n
        # Half a cluster of each kind is added, so that few changes give no narrow interval.
        added = [(size, size, 0.5), (-size, size, 0.5), (0, size, 1)]
        every = [*((one.score, one.weight, n) for one, n in self.clusters.items()), *added]
        whole = size * (self.n + 2)
        centre = fsum(score * n for score, _, n in every) / whole
        half = z * sqrt(fsum(n * (score - centre * own) ** 2 for score, own, n in every)) / whole
        return max(centre - half, -1), min(centre + half, 1)

    @cached_property
    def p(self) -> float:
        """Clusters that move by unequal amounts count as fewer that move equally."""
        gained = fsum(max(one.score, 0) * n for one, n in self.clusters.items())
        lost = fsum(max(-one.score, 0) * n for one, n in self.clusters.items())
        squares = fsum(one.score**2 * n for one, n in self.clusters.items())
        changes_per_move = (gained + lost) / squares if squares else 0
        return mcnemar(gained * changes_per_move, lost * changes_per_move)


class EffectiveRate(NamedTuple):
    """A weighted rate, and the number of independent cases that would tell as much (Kish 1965)."""

    value: float
    n: float

    @classmethod
    def of(cls, clusters: Clusters) -> Self:
        count = sum(clusters.values())
        score, weight, cases = (fsum(one[i] * n for one, n in clusters.items()) for i in range(3))
        value = min(score / weight, 1)
        apart = weight**2 / fsum(one.weight**2 * n for one, n in clusters.items())
        spread = fsum((one.score - value * one.weight) ** 2 * n for one, n in clusters.items())
        if count < _CLUSTERS_MIN or spread < 1e-9:
            return cls(value, apart)
        effective = value * (1 - value) * weight**2 / spread
        return cls(value, max(1, min(effective, apart * cases / count)))


@dataclass(frozen=True)
class UnpairedDifference:
    """On different inputs: Newcombe's (1998) interval, and Fisher's exact test."""

    old: EffectiveRate
    new: EffectiveRate

    @property
    def n(self) -> float:
        """As many pairs as would tell the same."""
        return 2 / (1 / self.old.n + 1 / self.new.n)

    def limits(self, z: float) -> tuple[float, float]:
        old, new = self.old.value, self.new.value
        (old_low, old_high), (new_low, new_high) = wilson(*self.old, z), wilson(*self.new, z)
        return (
            new - old - hypot(new - new_low, old_high - old),
            new - old + hypot(new_high - new, old - old_low),
        )

    @cached_property
    def p(self) -> float:
        """Twice the hypergeometric tail, whose counts need not be whole here."""
        lower, higher = sorted([self.old, self.new])
        a, b = lower.value * lower.n, (1 - lower.value) * lower.n
        c, d = higher.value * higher.n, (1 - higher.value) * higher.n
        margins = fsum(lgamma(x + 1) for x in (a + b, c + d, a + c, b + d))
        tail = term = exp(margins - fsum(lgamma(x + 1) for x in (a, b, c, d, a + b + c + d)))
        while min(a, d) > 0 and term > tail * 1e-9:
            term *= a * d / ((b + 1) * (c + 1))
            a, b, c, d, tail = a - 1, b + 1, c + 1, d - 1, tail + term
        return min(1.0, 2 * tail)


def interval_of(
    difference: PairedDifference | UnpairedDifference, alpha: float, polled: bool
) -> tuple[float, float]:
    z = critical_z(alpha, difference.n, polled)
    low, high = difference.limits(z)
    if (low > 0 or high < 0) and difference.p > 2 * _NORMAL.cdf(-z):
        return min(low, 0.0), max(high, 0.0)
    return low, high
