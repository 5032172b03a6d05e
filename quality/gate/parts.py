"""Sorts a candidate's conversations into the gate's parts, and each part's into strata."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from ...analytics.case_set import CaseSet
from ...analytics.profiles import Profile, State
from ...analytics.summary import Count
from ...graders.masking import Masker
from ...schemas.errors import UserError
from ...schemas.times import Timestamp
from .audit import Audited, Counting, answer_on, is_up_to_people
from .pass_bound import Stratum

STATES: tuple[State, ...] = ("pass", "fail", "review", "incomplete", "pending")
# A name and a value.
Slice = tuple[str, str]
EVERY_VALUE = "*"
_PARTS_MAX = 1000


@dataclass
class GatePart:
    """The whole candidate, or one slice of it."""

    slice: Slice | None = None
    counts: dict[State, Count] = field(default_factory=lambda: {s: Count() for s in STATES})
    # By sampling rate.
    strata: dict[float, Stratum] = field(default_factory=dict)

    @property
    def name(self) -> str | None:
        return self.slice and Masker().text("=".join(self.slice))

    @property
    def cases(self) -> int:
        return sum(count.cases for count in self.counts.values())

    @property
    def weight(self) -> float:
        return sum(count.weight for count in self.counts.values())

    def narrows(self, slices: Mapping[str, Sequence[str]]) -> Mapping[str, Sequence[str]]:
        return {**slices, self.slice[0]: [self.slice[1]]} if self.slice else slices


def parts_of(
    cases: CaseSet,
    each: Mapping[str, Sequence[str]],
    graders: Counting,
    bound_since: Timestamp,
    count_copies: bool,
) -> list[GatePart]:
    """The whole comes first, and then each slice that must clear by itself.

    Cases from before `bound_since` count in the rates, but not in the bound.
    """
    parts = _sorted_into_parts(cases, each, graders, bound_since)
    for rate in () if count_copies else parts[None].strata:
        stratum = cases.having(lambda c, r=rate: c.stratum == r and c.period_start >= bound_since)
        for one, distinct in _without_copies(stratum, each, graders):
            parts[one].strata[rate].without_copies = distinct
    # A name that no case has is more likely mistyped than clear.
    for name in each.keys() - {one[0] for one in parts if one}:
        parts[name, EVERY_VALUE] = GatePart((name, EVERY_VALUE))
    return sorted(parts.values(), key=lambda part: part.slice or ())


def _sorted_into_parts(
    cases: CaseSet, each: Mapping[str, Sequence[str]], graders: Counting, bound_since: Timestamp
) -> dict[Slice | None, GatePart]:
    named = [(name, value) for name in each for value in each[name] if value != EVERY_VALUE]
    parts: dict[Slice | None, GatePart] = {one: GatePart(one) for one in (None, *named)}
    for turns, alike in cases.conversations(each):
        sampled: defaultdict[tuple[Slice | None, float], list[Profile]] = defaultdict(list)
        for case, slices in turns:
            for one in (None, *_cleared_alone(slices, each)):
                if one not in parts:
                    _require_room(parts, one)
                    parts[one] = GatePart(one)
                parts[one].counts[case.disposition].add(alike, case.probability)
                if case.stratum is not None and case.period_start >= bound_since:
                    sampled[one, case.stratum].append(case)
        for (one, rate), own in sampled.items():
            _observe(parts[one].strata.setdefault(rate, Stratum(rate)), own, alike, graders)
    return parts


def _without_copies(
    stratum: CaseSet, each: Mapping[str, Sequence[str]], graders: Counting
) -> Iterator[tuple[Slice | None, Stratum]]:
    """An output counts once in the whole, and once in each slice that has it."""
    for name in (None, *each):
        if (distinct := stratum.without_copies(name)) is stratum:
            if name is None:
                return
            continue
        parts = _sorted_into_parts(distinct, {name: each[name]} if name else {}, graders, "")
        for one, part in parts.items():
            if one or not name:
                yield from ((one, own) for own in part.strata.values())


def _cleared_alone(slices: Mapping[str, str], each: Mapping[str, Sequence[str]]) -> Iterator[Slice]:
    for name, values in each.items():
        if name in slices and (EVERY_VALUE in values or slices[name] in values):
            yield name, slices[name]


def _require_room(parts: Collection[object], new: Slice | None) -> None:
    if new and len(parts) > _PARTS_MAX:
        raise UserError(
            f'With "{new[0]}", more than {_PARTS_MAX:,} slices would each have to clear the gate. '
            "List the values that matter in the policy's gate.slices."
        )


def _is_good(case: Profile) -> bool:
    is_missed = not case.before_override and any(mark == "confirmed_miss" for _, mark in case.marks)
    return case.is_measured_pass and not is_missed


def _observe(stratum: Stratum, turns: list[Profile], alike: int, graders: Counting) -> None:
    stratum.passes.add(sum(map(_is_good, turns)), len(turns), alike)
    graded = [case for case in turns if case.disposition not in ("pending", "incomplete")]
    stratum.unvetoed.add(sum(not case.vetoed for case in graded), len(turns), alike)
    barred = [case for case in turns if not is_up_to_people(case, graders.checks)]
    stratum.barred += alike * len(barred)
    stratum.barred_audits += alike * sum(case.is_audited for case in barred)
    stratum.pending += alike * sum(case.is_pending for case in turns)
    if answers := [answer_on(case, graders) for case in turns if case.is_audited]:
        confirmed, refuted = answers.count("confirmed"), answers.count("refuted")
        stratum.audit.add(Audited(len(turns), len(answers), confirmed, refuted), alike)
