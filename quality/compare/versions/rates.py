"""Compares the pass rates of two versions: overall, for each grader and in each slice."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from math import fsum, hypot
from typing import Literal, NamedTuple

from ....analytics.profiles import Profile
from ...statistics.differences import (
    CaseCluster,
    EffectiveRate,
    PairedDifference,
    UnpairedDifference,
    interval_of,
)
from .result import ComparedRate, RateChange, UnequalMix

_ALPHA = 0.05
# For a second way to be worse, which must add little to the false alarms of the first.
_SECOND_ALPHA = 0.01
# A smaller slice could never be decided, and would only raise the bar for the others.
_SLICE_CASES_MIN = 6
_MIX_DIFFERENCE_MIN = 0.05
# A forecast goes up to a thousand times the present cases.
_GROWTHS = [1.1**step for step in range(1, 74)]


class ComparedTurn(NamedTuple):
    """A pair of cases, or a case of one version."""

    old: Profile | None
    new: Profile | None
    slices: tuple[tuple[str, str], ...]


# Turns that are not independent of each other, and how many such groups are alike.
TurnGroups = Iterable[tuple[Sequence[ComparedTurn], int]]
_Key = tuple[Literal["overall", "grader", "slice"], str, str]
_OVERALL: _Key = ("overall", "overall", "")


class _Passes(NamedTuple):
    """One version's part of a group of turns. All but `cases` are weights."""

    passed: float = 0
    unknown: float = 0
    weight: float = 0
    cases: int = 0

    def plus(self, passed: bool | None, probability: float) -> "_Passes":
        own = 1 / probability
        known, unknown = self.passed + own * bool(passed), self.unknown + own * (passed is None)
        return _Passes(known, unknown, self.weight + own, self.cases + 1)


@dataclass
class _RateEvidence:
    """The evidence on one pass rate."""

    name: str
    paired: bool
    polled: bool
    groups: Counter[tuple[_Passes, _Passes]] = field(default_factory=Counter)

    @cached_property
    def totals(self) -> list[_Passes]:
        """The old version's, and the new one's."""
        sums: list[list[float]] = [[0, 0, 0, 0], [0, 0, 0, 0]]
        for group, count in self.groups.items():
            for side, own in enumerate(group):
                sums[side] = [total + x * count for total, x in zip(sums[side], own, strict=True)]
        return [_Passes._make(one) for one in sums]

    @property
    def cases_min(self) -> int:
        return min(total.cases for total in self.totals)

    def difference(self, alpha: float = _ALPHA, growth: float = 1) -> RateChange:
        """The interval spans every way of counting the cases that have no result."""
        old, new = self.totals
        if not self.cases_min:
            return RateChange(None, -1, 1)
        low, high = interval_of(self._with_unknowns_passed(0, growth), alpha, self.polled)
        if old.unknown or new.unknown:
            high = interval_of(self._with_unknowns_passed(1, growth), alpha, self.polled)[1]
        estimate = new.passed / new.weight - old.passed / old.weight
        return RateChange(estimate, min(low, estimate), max(high, estimate))

    def compared(self, difference: RateChange) -> ComparedRate:
        old, new = self.totals
        has_rates = difference.estimate is not None
        return ComparedRate(
            name=self.name,
            verdict=difference.verdict,
            difference=difference,
            old_rate=old.passed / old.weight if has_rates else None,
            new_rate=new.passed / new.weight if has_rates else None,
            old_cases=old.cases,
            new_cases=new.cases,
        )

    def _with_unknowns_passed(
        self, side: int, growth: float
    ) -> PairedDifference | UnpairedDifference:
        olds, news, pairs = (defaultdict[CaseCluster, float](float) for _ in range(3))
        for (old, new), count in self.groups.items():
            was, now = old.passed + old.unknown * (1 - side), new.passed + new.unknown * side
            for clusters, score, own in (
                [(pairs, now - was, new)] if self.paired else [(olds, was, old), (news, now, new)]
            ):
                if own.cases:
                    clusters[CaseCluster(score, own.weight, own.cases)] += count * growth
        if self.paired:
            return PairedDifference(pairs)
        return UnpairedDifference(EffectiveRate.of(olds), EffectiveRate.of(news))


class PassRates:
    def __init__(self, groups: TurnGroups, *, paired: bool, polled: bool) -> None:
        self._polled = polled
        self._overall = _RateEvidence("overall", paired, polled)
        self._measures = {_OVERALL: self._overall}
        for turns, count in groups:
            for key, sides in _passes_in(turns).items():
                if key not in self._measures:
                    name = f"{key[1]}={key[2]}" if key[0] == "slice" else key[1]
                    self._measures[key] = _RateEvidence(name, paired, polled)
                self._measures[key].groups[sides[0], sides[1]] += count

    def overall(self, unseen: TurnGroups = ()) -> ComparedRate:
        """The `unseen` widen the interval, but excuse no loss among those that were seen."""
        found = self._overall.difference()
        if (more := _counted(unseen, has_passed)) and found.verdict != "worse":
            wide = replace(self._overall, groups=self._overall.groups + more).difference()
            found = RateChange(found.estimate, min(found.low, wide.low), max(found.high, wide.high))
        return self._overall.compared(found)

    def graders(self) -> list[ComparedRate]:
        return _with_holm([one for one in self._of_kind("grader") if one.cases_min])

    def slices(self) -> list[ComparedRate]:
        large = (one for one in self._of_kind("slice") if one.cases_min >= _SLICE_CASES_MIN)
        return _with_holm(list(large))

    def small_slices(self) -> list[str]:
        """Less those, such as a prompt's name, of which no value is on both sides."""
        return [
            one.name
            for values in self._by_slice_name().values()
            if any(one.cases_min for one in values)
            for one in values
            if one.cases_min < _SLICE_CASES_MIN
        ]

    def more_cases(self) -> int | None:
        """Pairs, or cases of both versions together, at which the present rates would decide."""
        measure = self._overall
        cases = measure.cases_min if measure.paired else sum(one.cases for one in measure.totals)
        for growth in _GROWTHS:
            if measure.difference(growth=growth).verdict != "undecided":
                return max(1, round(float(f"{cases * (growth - 1):.2g}")))
        return None

    def unequal_mixes(self) -> Iterator[UnequalMix]:
        old, new = self._overall.totals
        for values in self._by_slice_name().values():
            if not (shared := [one for one in values if one.cases_min]):
                continue
            shares = {
                one.name: (one.totals[0].weight / old.weight, one.totals[1].weight / new.weight)
                for one in values
            }
            name, (was, now) = max(shares.items(), key=lambda one: abs(one[1][1] - one[1][0]))
            sides = EffectiveRate(min(was, 1), old.cases), EffectiveRate(min(now, 1), new.cases)
            low, high = interval_of(UnpairedDifference(*sides), _ALPHA / len(values), self._polled)
            if abs(now - was) >= _MIX_DIFFERENCE_MIN and (low > 0 or high < 0):
                pooled = _pooled(shared)
                yield UnequalMix(slice=name, old_share=was, new_share=now, at_equal_mix=pooled)

    def _of_kind(self, kind: str) -> list[_RateEvidence]:
        return [self._measures[key] for key in sorted(self._measures) if key[0] == kind]

    def _by_slice_name(self) -> dict[str, list[_RateEvidence]]:
        found = defaultdict(list)
        for key in sorted(self._measures):
            if key[0] == "slice":
                found[key[1]].append(self._measures[key])
        return found


def has_passed(profile: Profile) -> bool | None:
    """None if that is not known."""
    if profile.disposition in ("fail", "review"):
        return False
    return True if profile.is_measured_pass else None


def unpaired_change(
    groups: TurnGroups, holds: Callable[[Profile], bool | None], polled: bool, tests: int = 1
) -> RateChange:
    """In the share of cases of which something `holds`, as one of so many further `tests`."""
    evidence = _RateEvidence("", False, polled, _counted(groups, holds))
    return evidence.difference(_SECOND_ALPHA / tests)


def _counted(
    groups: TurnGroups, holds: Callable[[Profile], bool | None]
) -> Counter[tuple[_Passes, _Passes]]:
    found = Counter[tuple[_Passes, _Passes]]()
    for turns, count in groups:
        was = now = _Passes()
        for old, new, _ in turns:
            was = was.plus(holds(old), old.probability) if old else was
            now = now.plus(holds(new), new.probability) if new else now
        found[was, now] += count
    return +found


def _passes_in(turns: Sequence[ComparedTurn]) -> Mapping[_Key, list[_Passes]]:
    found: defaultdict[_Key, list[_Passes]] = defaultdict(lambda: [_Passes(), _Passes()])
    for turn in turns:
        sides = [(side, one) for side, one in enumerate((turn.old, turn.new)) if one]
        skipped = {g.grader for _, one in sides for g in one.grades if g.status == "skipped"}
        for side, profile in sides:
            keys: list[_Key] = [_OVERALL, *(("slice", *pair) for pair in turn.slices)]
            results = dict.fromkeys(keys, has_passed(profile))
            for name, status, _ in profile.grades:
                if name not in skipped:
                    results["grader", name, ""] = None if status == "error" else status == "pass"
            for key, passed in results.items():
                found[key][side] = found[key][side].plus(passed, profile.probability)
    return found


def _with_holm(measures: Sequence[_RateEvidence]) -> list[ComparedRate]:
    """The worst first. Holm's (1979) steps keep the chance of any wrong verdict at alpha."""
    found, left = [], list(measures)
    while left:
        rates = [one.compared(one.difference(_ALPHA / len(left))) for one in left]
        if not (decided := [one for one in rates if one.verdict != "undecided"]):
            found += rates
            break
        found += decided
        left = [one for one, rate in zip(left, rates, strict=True) if rate.verdict == "undecided"]
    return sorted(found, key=lambda one: (one.verdict != "worse", one.difference.estimate))


def _pooled(parts: Sequence[_RateEvidence]) -> RateChange:
    """The mean of the parts' differences, as Mantel and Haenszel weigh them (Zou & Donner 2008)."""
    weights = [1 / fsum(1 / total.weight for total in one.totals) for one in parts]
    shares = [(w / sum(weights), one.difference()) for w, one in zip(weights, parts, strict=True)]
    mean = fsum(share * (own.estimate or 0) for share, own in shares)
    below = hypot(*(share * ((own.estimate or 0) - own.low) for share, own in shares))
    above = hypot(*(share * (own.high - (own.estimate or 0)) for share, own in shares))
    return RateChange(mean, mean - below, mean + above)
