"""How well two or more raters agree, on labels and on the order of scores."""

from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import NamedTuple, TypeVar

L = TypeVar("L", bound=Hashable)


class Figure(NamedTuple):
    value: float | None
    # Why it is undefined.
    why: str | None = None


def cohen_kappa(pairs: Mapping[tuple[L, L], int]) -> Figure:
    """Cohen (1960), from the count of each pair of labels. It moves with prevalence."""
    first: Counter[L] = Counter()
    second: Counter[L] = Counter()
    for (a, b), count in pairs.items():
        first[a] += count
        second[b] += count
    n = first.total()
    if n == 0:
        return Figure(None, "no case was decided by both sides")
    agreeing = n * sum(count for (a, b), count in pairs.items() if a == b)
    by_chance = sum(count * second[label] for label, count in first.items())
    if by_chance == n * n:
        return Figure(None, "both sides gave one and the same label throughout")
    return Figure((agreeing - by_chance) / (n * n - by_chance))


def krippendorff_alpha(cases: Iterable[Sequence[Hashable]]) -> Figure:
    """Nominal alpha (Krippendorff 2004), from the labels that each case was given."""
    totals: Counter[Hashable] = Counter()
    observed = 0.0
    for labels, count in Counter(tuple(labels) for labels in cases if len(labels) > 1).items():
        own = Counter(labels)
        observed += count * _differing_pairs(own) / (len(labels) - 1)
        totals.update({label: count * times for label, times in own.items()})
    if not totals:
        return Figure(None, "no case has two labels")
    if len(totals) == 1:
        return Figure(None, "every reviewer gave one and the same label throughout")
    return Figure(1 - observed * (totals.total() - 1) / _differing_pairs(totals))


def auc(passing: Sequence[float], failing: Sequence[float]) -> Figure:
    """The share of (pass, fail) pairs that the scores order rightly; a tie counts half."""
    if not passing or not failing:
        return Figure(None, "it needs scored cases labelled pass and labelled fail")
    ordered = sorted(failing)
    doubled = sum(bisect_left(ordered, s) + bisect_right(ordered, s) for s in passing)
    return Figure(doubled / (2 * len(passing) * len(failing)))


def rank_correlations(first: Sequence[float], second: Sequence[float]) -> tuple[Figure, Figure]:
    """Kendall's tau-b and Spearman's rho."""
    if len(set(first)) < 2 or len(set(second)) < 2:
        why = "a side has one score throughout" if len(first) > 1 else "it needs labels with scores"
        return Figure(None, why), Figure(None, why)
    from scipy.stats import kendalltau, spearmanr

    tau, rho = kendalltau(first, second)[0], spearmanr(first, second)[0]
    return Figure(float(tau)), Figure(float(rho))  # pyright: ignore[reportArgumentType]


def _differing_pairs(counts: Counter[Hashable]) -> int:
    return counts.total() ** 2 - sum(count * count for count in counts.values())
