"""Groups failing cases into modes, and finds when and where each is most frequent."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from textwrap import shorten
from typing import Any, NamedTuple

from ...analytics.summary import Count
from ...schemas.records import Decision
from ...schemas.times import Timestamp
from ..statistics.intervals import wilson
from .reasons import groups_in
from .result import Concentration, FailureMode, Trend, TypicalCase
from .symptoms import CaseSymptom, symptoms_of

_TITLE_CHARS_MAX = 120
_TYPICAL_MAX = 5
_SLICES_MAX = 3
# Wider than 95% intervals, since every mode is looked at in every slice.
_Z = 2.5


class FailedCase(NamedTuple):
    id: str
    vetoed: bool
    probability: float
    received_at: Timestamp
    slices: Mapping[str, str]
    symptoms: list[CaseSymptom]
    key: str

    @classmethod
    def of(cls, one: Decision) -> "FailedCase":
        facts = one.case_id, one.vetoed, one.probability, one.received_at, one.slices
        return cls(*facts, symptoms_of(one), one.case_key)


@dataclass(frozen=True)
class Traffic:
    """All the cases, failing or not, among which a mode has its rates."""

    total: Count
    failing: Count
    by_slice: Mapping[tuple[str, str], Count]
    # The time halfway through the period, and the cases before it.
    middle: Timestamp
    earlier: Count


# A mode's cases, the most typical first, each with its own symptom.
_Members = list[tuple[FailedCase, str]]


def modes_of(
    cases: Sequence[FailedCase], traffic: Traffic | None, vectors: Mapping[str, Any] | None = None
) -> tuple[list[FailureMode], list[str]]:
    """The modes, and the ids of the cases in none. With no `traffic` there are no rates."""
    alike: defaultdict[CaseSymptom, _Members] = defaultdict(list)
    reasons: defaultdict[str, _Members] = defaultdict(list)
    for case in cases:
        for symptom in case.symptoms:
            own = reasons[symptom.grader] if symptom.is_free_text else alike[symptom]
            own.append((case, symptom.text))
    modes = [_mode(one.grader, one.text, [], members, traffic) for one, members in alike.items()]
    for grader, given in reasons.items():
        for title, words, numbers in groups_in([text for _, text in given], vectors):
            modes.append(_mode(grader, title, words, [given[n] for n in numbers], traffic))
    grouped = {key for mode in modes for key in mode.case_keys}
    ungrouped = [case.id for case in cases if case.key not in grouped]
    return sorted(modes, key=lambda mode: (-mode.count, mode.title)), ungrouped


def title_for(grader: str, text: str) -> str:
    title = shorten(text, _TITLE_CHARS_MAX, placeholder="…")
    # A text with no spaces is cut within its one word.
    return f"{grader}: {text[:_TITLE_CHARS_MAX] if title == '…' else title}"


def _mode(
    grader: str, title: str, words: list[str], members: _Members, traffic: Traffic | None
) -> FailureMode:
    own = [case for case, _ in members]
    # Spread from the most typical on, so that they show the mode's range.
    typical = members[:: max(1, len(members) // _TYPICAL_MAX)][:_TYPICAL_MAX]
    return FailureMode(
        title=title_for(grader, title),
        grader=grader,
        words=words,
        count=len(own),
        vetoed=sum(case.vetoed for case in own),
        share=_weight(own) / traffic.failing.weight if traffic else None,
        trend=_trend(own, traffic) if traffic else None,
        slices=_concentrations(own, traffic) if traffic else [],
        typical=[TypicalCase(case.id, text) for case, text in typical],
        case_ids=[case.id for case in own],
        case_keys=[case.key for case in own],
    )


def _trend(own: Sequence[FailedCase], traffic: Traffic) -> Trend | None:
    before = _weight([case for case in own if case.received_at < traffic.middle])
    if not (rates := _split(before, _weight(own), traffic.earlier, traffic.total)):
        return None
    earlier, later, is_clear = rates
    direction = "rising" if later > earlier else "falling"
    return Trend(direction if is_clear else "unclear", earlier, later)


def _concentrations(own: Sequence[FailedCase], traffic: Traffic) -> list[Concentration]:
    weights: defaultdict[tuple[str, str], float] = defaultdict(float)
    for case in own:
        for pair in case.slices.items() & traffic.by_slice.keys():
            weights[pair] += 1 / case.probability
    found, whole = [], _weight(own)
    for pair, weight in weights.items():
        match _split(weight, whole, traffic.by_slice[pair], traffic.total):
            case (inside, elsewhere, True) if inside > elsewhere:
                found.append(Concentration("=".join(pair), inside, elsewhere))
    return sorted(found, key=lambda one: (one.rate_elsewhere - one.rate, one.slice))[:_SLICES_MAX]


def _split(
    weight_in_part: float, weight: float, part: Count, total: Count
) -> tuple[float, float, bool] | None:
    """A mode's rates in a part of the traffic and in the rest, and whether they clearly differ."""
    others = total.cases - part.cases
    if not (part.cases and others):
        return None
    inside = min(weight_in_part / part.weight, 1)
    outside = min(max(weight - weight_in_part, 0) / (total.weight - part.weight), 1)
    low, high = sorted([wilson(inside, part.cases, _Z), wilson(outside, others, _Z)])
    return inside, outside, low[1] < high[0]


def _weight(cases: Sequence[FailedCase]) -> float:
    return sum(1 / case.probability for case in cases)
