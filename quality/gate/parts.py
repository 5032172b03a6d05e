"""Sorts a candidate's conversations into the gate's parts, and each part's into strata."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence

from ...analytics.case_set import CaseSet
from ...analytics.profiles import Profile
from ...schemas.errors import UserError
from ...schemas.times import Timestamp
from .audit import Audited, answer_on_pass
from .findings import GatePart, Slice
from .pass_bound import Stratum

EVERY_VALUE = "*"
_PARTS_MAX = 1000


def parts_of(
    cases: CaseSet,
    each: Mapping[str, Sequence[str]],
    judges: Collection[str],
    bound_since: Timestamp,
) -> list[GatePart]:
    """The whole comes first, and then each slice that must clear by itself.

    Cases from before `bound_since` count in the rates, but not in the bound.
    """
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
            _observe(parts[one].strata.setdefault(rate, Stratum(rate)), own, alike, judges)
    # A name that no case has is more likely mistyped than clear.
    for name in each.keys() - {one[0] for one in parts if one}:
        parts[name, EVERY_VALUE] = GatePart((name, EVERY_VALUE))
    return sorted(parts.values(), key=lambda part: part.slice or ())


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


def _observe(stratum: Stratum, turns: list[Profile], alike: int, judges: Collection[str]) -> None:
    passes = [case for case in turns if case.is_measured_pass]
    stratum.add(len(passes), len(turns), alike)
    if answers := [answer_on_pass(case, judges) for case in passes if case.is_audited]:
        confirmed, refuted = answers.count("confirmed"), answers.count("refuted")
        stratum.audit.add(Audited(len(turns), len(answers), confirmed, refuted), alike)
