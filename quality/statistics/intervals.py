"""Rates and their intervals. A figure that is undefined is None with a reason, never 0 or NaN.

scipy is imported where it is used, because it is slow to load.
"""

from collections.abc import Collection
from math import fsum, sqrt
from statistics import NormalDist

from msgspec import Struct

# Every interval is two-sided, at 95%.
_QUANTILE = 0.975
_Z = NormalDist().inv_cdf(_QUANTILE)


class Rate(Struct, frozen=True):
    k: int
    n: int
    value: float | None
    lower: float
    upper: float
    method: str
    # Why the value is undefined, or the interval is not to be trusted.
    why: str | None = None


def rate(k: int, n: int, why_empty: str = "no cases") -> Rate:
    """With Wilson's (1927) interval, which assumes independent cases that are looked at once."""
    if n == 0:
        return Rate(0, 0, None, 0.0, 1.0, "wilson", why_empty)
    return Rate(k, n, k / n, *wilson(k / n, n), "wilson")


def clustered_rate(clusters: Collection[tuple[int, int]], why_empty: str = "no cases") -> Rate:
    """For (k, n) of each conversation, whose turns are alike (Korn & Graubard 1998)."""
    k, n = sum(k for k, _ in clusters), sum(n for _, n in clusters)
    count = len(clusters)
    if count == n:
        return rate(k, n, why_empty)
    p = k / n
    if count < 2:
        return Rate(k, n, p, 0.0, 1.0, "clustered", "one conversation gives no interval")
    from scipy.special import stdtrit

    variance = (
        count / (count - 1) * fsum((own * n - k * size) ** 2 for own, size in clusters) / n**4
    )
    effective = min(max(p * (1 - p) / variance, 1), n) if variance else count
    t = float(stdtrit(count - 1, _QUANTILE))
    why = f"only {count} conversations" if count < 30 else None
    return Rate(k, n, p, *wilson(p, effective, t), "clustered", why)


def with_interval_of(distinct: Rate, every: Rate) -> Rate:
    """The rate over every case, with the interval of the distinct ones, widened to hold it."""
    if every.value is None:
        return every
    lower, upper = min(distinct.lower, every.value), max(distinct.upper, every.value)
    return Rate(every.k, every.n, every.value, lower, upper, distinct.method, distinct.why)


def upper_bound(k: int, n: int, alpha: float = 0.05) -> float:
    """One-sided and exact (Clopper & Pearson 1934). For two sides, halve `alpha`."""
    from scipy.special import betaincinv

    return 1.0 if k >= n else float(betaincinv(k + 1, n - k, 1 - alpha))


def lower_bound(k: int, n: int, alpha: float = 0.05) -> float:
    return 1 - upper_bound(n - k, n, alpha)


def mcnemar(b: float, c: float) -> float:
    """The exact two-sided p (McNemar 1947) for `b` changes one way and `c` the other."""
    if b == c:
        return 1.0
    from scipy.special import betainc

    # The binomial tail, whose counts need not be whole in this form.
    return min(1.0, 2 * float(betainc(max(b, c), min(b, c) + 1, 0.5)))


def wilson(p: float, n: float, z: float = _Z) -> tuple[float, float]:
    centre, scale = p + z * z / (2 * n), 1 + z * z / n
    half = z * sqrt(p * (1 - p) / n + z * z / (4 * n * n))
    return 0.0 if p == 0 else (centre - half) / scale, 1.0 if p == 1 else (centre + half) / scale
