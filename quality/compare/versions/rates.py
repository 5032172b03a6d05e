"""Compares the pass rates of two versions: overall, for each grader and in each slice."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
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


class _RateKey(NamedTuple):
    """One of the pass rates that are compared."""

    kind: Literal["overall", "grader", "slice"]
    name: str
    # Of a slice.
    value: str = ""


_OVERALL = _RateKey("overall", "overall")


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


# How many groups of turns have each result in the old version and the new.
_Results = Counter[tuple[_Passes, _Passes]]


@dataclass
class _RateEvidence:
    """The evidence on one pass rate."""

    name: str
    paired: bool
    polled: bool
    seen: _Results
    # The turns that should have been compared, and whose result nobody knows.
    unseen: _Results = field(default_factory=Counter)
    # All cases as two samples, where the pairs leave some new ones out.
    every: _Results | None = None

    @cached_property
    def totals(self) -> list[_Passes]:
        """The old version's, and the new one's."""
        sums: list[list[float]] = [[0, 0, 0, 0], [0, 0, 0, 0]]
        for group, count in self.seen.items():
            for side, own in enumerate(group):
                sums[side] = [total + x * count for total, x in zip(sums[side], own, strict=True)]
        return [_Passes._make(one) for one in sums]

    @property
    def cases_min(self) -> int:
        return min(total.cases for total in self.totals)

    def difference(self, alpha: float = _ALPHA, growth: float = 1) -> RateChange:
        """The unseen widen the interval, but excuse no loss among those that were seen."""
        if not self.cases_min:
            return RateChange(None, -1, 1)
        old, new = self.totals
        estimate = new.passed / new.weight - old.passed / old.weight
        limits = [estimate, *self._limits(self.seen, alpha, growth)]
        if self.unseen and max(limits) >= 0:
            limits += self._limits(self.seen + self.unseen, alpha, growth)
        return RateChange(estimate, min(limits), max(limits))

    def compared(self, difference: RateChange, tests: int = 1) -> ComparedRate:
        """The choice of pairs may neither make a winner nor hide a loss among all cases."""
        old, new = self.totals
        verdict, all_cases = difference.verdict, None
        if self.every:
            all_cases = _second_test(self.every, self.polled, tests)
            if verdict != "worse" and (all_cases.estimate or 0) <= 0:
                verdict = all_cases.verdict
        has_rates = difference.estimate is not None
        return ComparedRate(
            name=self.name,
            verdict=verdict,
            difference=difference,
            all_cases=all_cases,
            old_rate=old.passed / old.weight if has_rates else None,
            new_rate=new.passed / new.weight if has_rates else None,
            old_cases=old.cases,
            new_cases=new.cases,
        )

    def _limits(self, results: _Results, alpha: float, growth: float) -> tuple[float, float]:
        """The interval spans every way of counting the cases that have no result."""
        worst = self._with_unknowns_passed(results, 0, growth)
        low, high = interval_of(worst, alpha, self.polled)
        if any(old.unknown or new.unknown for old, new in results):
            best = self._with_unknowns_passed(results, 1, growth)
            _, high = interval_of(best, alpha, self.polled)
        return low, high

    def _with_unknowns_passed(
        self, results: _Results, side: int, growth: float
    ) -> PairedDifference | UnpairedDifference:
        olds, news, pairs = (defaultdict[CaseCluster, float](float) for _ in range(3))
        for (old, new), count in results.items():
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
    """`lacking` are old cases with no new answer, `lost` are calls and outputs that never became
    cases, and `every` is all cases, if the pairs in `groups` leave some new ones out."""

    def __init__(
        self,
        groups: TurnGroups,
        *,
        paired: bool,
        polled: bool,
        lacking: TurnGroups = (),
        lost: TurnGroups = (),
        every: TurnGroups = (),
    ) -> None:
        seen, unseen, whole = _by_row(groups), _by_row(lacking), _by_row(every)
        all_cases, unsliced = _cases_in(seen[_OVERALL]), _by_row(lost)[_OVERALL]
        self._rows: dict[_RateKey, _RateEvidence] = {}
        for row, results in sorted(seen.items()):
            name = f"{row.name}={row.value}" if row.kind == "slice" else row.name
            # What was lost has no slices, but belongs to any row that has every case.
            own = unseen[row] + unsliced if _cases_in(results) == all_cases else unseen[row]
            self._rows[row] = _RateEvidence(name, paired, polled, results, own, whole[row])
        self._overall = self._rows[_OVERALL]

    def overall(self) -> ComparedRate:
        return self._overall.compared(self._overall.difference())

    def graders(self) -> list[ComparedRate]:
        return self._with_holm("grader", 1)

    def slices(self) -> list[ComparedRate]:
        return self._with_holm("slice", _SLICE_CASES_MIN)

    def small_slices(self) -> list[str]:
        """It leaves out a name, such as the prompt's, that has no value on both sides."""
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
        (old, new), polled = self._overall.totals, self._overall.polled
        for values in self._by_slice_name().values():
            if not (shared := [one for one in values if one.cases_min]):
                continue
            shares = {
                one.name: (one.totals[0].weight / old.weight, one.totals[1].weight / new.weight)
                for one in values
            }
            name, (was, now) = max(shares.items(), key=lambda one: abs(one[1][1] - one[1][0]))
            sides = EffectiveRate(min(was, 1), old.cases), EffectiveRate(min(now, 1), new.cases)
            low, high = interval_of(UnpairedDifference(*sides), _ALPHA / len(values), polled)
            if abs(now - was) >= _MIX_DIFFERENCE_MIN and (low > 0 or high < 0):
                pooled = _pooled(shared)
                yield UnequalMix(slice=name, old_share=was, new_share=now, at_equal_mix=pooled)

    def _with_holm(self, kind: str, cases_min: int) -> list[ComparedRate]:
        """The worst first. Holm's (1979) steps keep the chance of any wrong verdict at alpha."""
        left = [x for row, x in self._rows.items() if row.kind == kind and x.cases_min >= cases_min]
        found, tests = [], len(left)
        while left:
            changes = [(one, one.difference(_ALPHA / len(left))) for one in left]
            decided = [(one, change) for one, change in changes if change.verdict != "undecided"]
            found += (one.compared(change, tests) for one, change in decided or changes)
            left = [one for one, change in changes if decided and change.verdict == "undecided"]
        return sorted(found, key=lambda one: (one.verdict != "worse", one.difference.estimate))

    def _by_slice_name(self) -> dict[str, list[_RateEvidence]]:
        found = defaultdict(list)
        for row, evidence in self._rows.items():
            if row.kind == "slice":
                found[row.name].append(evidence)
        return found


def has_passed(profile: Profile) -> bool | None:
    """None if that is not known."""
    if profile.disposition in ("fail", "review"):
        return False
    return True if profile.is_measured_pass else None


def unpaired_change(
    groups: TurnGroups, holds: Callable[[Profile], bool], polled: bool, tests: int
) -> RateChange:
    """In the share of cases of which something `holds`, as one of so many further `tests`."""
    unsliced = (([one._replace(slices=()) for one in turns], count) for turns, count in groups)
    return _second_test(_by_row(unsliced, holds)[_OVERALL], polled, tests)


def _second_test(results: _Results, polled: bool, tests: int) -> RateChange:
    return _RateEvidence("", False, polled, results).difference(_SECOND_ALPHA / tests)


def _by_row(
    groups: TurnGroups, holds: Callable[[Profile], bool | None] = has_passed
) -> defaultdict[_RateKey, _Results]:
    found: defaultdict[_RateKey, _Results] = defaultdict(Counter)
    for turns, count in groups:
        for row, (old, new) in _passes_in(turns, holds).items() if count else ():
            found[row][old, new] += count
    return found


def _passes_in(
    turns: Sequence[ComparedTurn], holds: Callable[[Profile], bool | None]
) -> Mapping[_RateKey, list[_Passes]]:
    found: defaultdict[_RateKey, list[_Passes]] = defaultdict(lambda: [_Passes(), _Passes()])
    for turn in turns:
        sides = [(side, one) for side, one in enumerate((turn.old, turn.new)) if one]
        grades = [grade for _, one in sides for grade in one.grades]
        graders = {g.grader for g in grades} - {g.grader for g in grades if g.status == "skipped"}
        rows = [_OVERALL, *(_RateKey("slice", *pair) for pair in turn.slices)]
        for side, profile in sides:
            graded = {g.grader: g.status == "pass" for g in profile.grades if g.status != "error"}
            results = dict.fromkeys(rows, holds(profile))
            results |= {_RateKey("grader", name): graded.get(name) for name in graders}
            for row, passed in results.items():
                found[row][side] = found[row][side].plus(passed, profile.probability)
    return found


def _cases_in(results: _Results) -> int:
    return sum((old.cases + new.cases) * count for (old, new), count in results.items())


def _pooled(parts: Sequence[_RateEvidence]) -> RateChange:
    """The mean of the parts' differences, as Mantel and Haenszel weigh them (Zou & Donner 2008)."""
    weights = [1 / fsum(1 / total.weight for total in one.totals) for one in parts]
    shares = [(w / sum(weights), one.difference()) for w, one in zip(weights, parts, strict=True)]
    mean = fsum(share * (own.estimate or 0) for share, own in shares)
    below = hypot(*(share * ((own.estimate or 0) - own.low) for share, own in shares))
    above = hypot(*(share * (own.high - (own.estimate or 0)) for share, own in shares))
    return RateChange(mean, mean - below, mean + above)
