"""A graded case beside its labels, cut down to what testing the graders needs. It is masked."""

from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import NamedTuple

from ..graders.masking import Masker
from ..policy.contract import Contract
from ..schemas.jsontext import as_text
from ..schemas.records import Case, Decision, Disposition, Grade, Reason, Status
from .confusion import DISPOSITION, Outcome
from .human_labels import BadLabel, Truth, is_yes

# The errors where a judge did reply, but with no usable verdict.
_INVALID = {
    *("refusal", "cut_off", "content_filter", "empty_reply", "broken_json"),
    *("no_verdict", "conflicting_verdicts", "unknown_label", "bad_score"),
}
_OUTCOMES: dict[Disposition, Outcome] = {
    "pass": "pass",
    "fail": "fail",
    "review": "abstain",
    "incomplete": "error",
}
_MARKS = ("canary", "counterfactual_of", "restyle_of", "reference", "reference_version")


class Marks(NamedTuple):
    """What a case's `source` says of its part in the set. Graders never see `source`."""

    canary: bool = False
    counterfactual_of: str | None = None
    restyle_of: str | None = None
    reference: str | None = None


class Reading(NamedTuple):
    outcome: Outcome
    label: str | None = None
    score: float | None = None
    # What a pairwise judge said of the output when it came first, and when it came second.
    orders: tuple[str | None, ...] = ()

    @property
    def is_decided(self) -> bool:
        return self.outcome in ("pass", "fail")

    @property
    def status(self) -> Status:
        return "error" if self.outcome == "invalid" else self.outcome


@dataclass(slots=True)
class Row:
    id: str
    case_key: str
    conversation_id: str | None
    slices: dict[str, str]
    marks: Marks
    # These three are by criterion. A grader's own words are kept only if they may be shown.
    truths: dict[str, Truth]
    readings: dict[str, Reading]
    said: dict[str, str] = field(default_factory=dict)
    disposition: Disposition = "incomplete"
    vetoed: bool = False
    reasons: list[Reason] = field(default_factory=list)
    empty_output: bool = False

    def truth(self, criterion: str) -> str | None:
        truth = self.truths.get(criterion)
        return truth.label if truth else None

    def is_wrong(self, criterion: str) -> bool:
        reading = self.readings[criterion]
        return reading.is_decided and self.truth(criterion) not in (None, reading.outcome)


_UNMARKED = Marks()
# Most cases have one of a few readings, and can share it.
_reading = lru_cache(maxsize=4096)(Reading)


def marks_of(case: Case, masker: Masker) -> Marks:
    if case.source.keys().isdisjoint(_MARKS):
        return _UNMARKED
    canary, counterfactual_of, restyle_of, *reference = (
        masker.text(as_text(value).strip()) if (value := case.source.get(key)) is not None else ""
        for key in _MARKS
    )
    if (is_canary := is_yes(canary or "no")) is None:
        raise BadLabel('its "source.canary" is neither true nor false.')
    named = " ".join(filter(None, reference))
    return Marks(is_canary, counterfactual_of or None, restyle_of or None, named or None)


def row_of(decision: Decision, marks: Marks, truths: dict[str, Truth]) -> Row:
    row = Row(
        decision.case_id,
        decision.case_key,
        decision.conversation_id,
        decision.slices,
        marks,
        truths,
        {grade.grader: _reading_of(grade) for grade in decision.grades},
        empty_output=decision.empty_output,
    )
    for grade in decision.grades:
        if grade.evidence and (grade.status == "error" or row.is_wrong(grade.grader)):
            said = grade.evidence.get("reason") or grade.evidence.get("message") or grade.evidence
            row.said[grade.grader] = as_text(said)
    return _decided(row, decision.disposition, decision.vetoed, decision.reasons)


def decided_again(row: Row, contract: Contract) -> Row:
    """The row under another policy, from the readings that it has."""
    grades = [
        Grade(g.name, g.version, seen.status, seen.label, seen.score, g.settings.severity, {})
        for g in contract.graders
        for seen in [row.readings[g.name]]
    ]
    verdict = contract.policy.verdict(grades, row.empty_output)
    copy = replace(row, readings={**row.readings})
    return _decided(copy, verdict.disposition, verdict.vetoed, verdict.reasons)


def _decided(row: Row, disposition: Disposition, vetoed: bool, reasons: list[Reason]) -> Row:
    row.disposition, row.vetoed, row.reasons = disposition, vetoed, reasons
    row.readings[DISPOSITION] = _reading(_OUTCOMES[disposition], disposition)
    return row


def _reading_of(grade: Grade) -> Reading:
    if not grade.evidence:
        return _reading(grade.status, grade.label, grade.score)
    invalid = grade.status == "error" and grade.evidence.get("code") in _INVALID
    # Of repeated votes only the first counts, so that each case is one observation.
    votes = grade.evidence.get("votes") if grade.call else None
    orders = (votes[0] if votes else grade.evidence).get("orders", ()) if grade.call else ()
    meanings = tuple(order.get("meaning") for order in orders if isinstance(order, dict))
    return _reading("invalid" if invalid else grade.status, grade.label, grade.score, meanings)
