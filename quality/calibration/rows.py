"""A graded case beside its labels, with only what calibration needs."""

from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from ...graders.human_labels import BadLabel, Truths, is_yes
from ...graders.masking import Masker
from ...policy.contract import Contract
from ...schemas.jsontext import JsonObject, as_text
from ...schemas.labels import DISPOSITION
from ...schemas.records import Case, Decision, Disposition, Flaw, Grade, Reason, Status
from ..statistics.confusion import Outcome

# The errors where a judge did reply, but with no usable verdict.
_INVALID = {
    *("refusal", "cut_off", "content_filter", "empty_reply", "broken_json"),
    *("no_verdict", "conflicting_verdicts", "unknown_label", "bad_score"),
}
OUTCOMES: dict[Disposition, Outcome] = {
    "pass": "pass",
    "fail": "fail",
    "review": "abstain",
    "incomplete": "error",
}
_OPPOSITE = {"pass": "fail", "fail": "pass", None: None}
_MARKS = ("canary", "counterfactual_of", "restyle_of", "reference", "reference_version")


class Marks(NamedTuple):
    """A case's role in the set, as its `source` gives it. Graders never see `source`."""

    canary: bool = False
    counterfactual_of: str | None = None
    restyle_of: str | None = None
    reference: str | None = None


class Labelled(Struct, gc=False):
    """A labelled case before it is graded. Its ids are raw, and never shown."""

    id: str
    # A digest of its item and sample. Cases with the same one are copies.
    content: str
    conversation_id: str | None
    marks: Marks
    truths: Truths


class Observed(NamedTuple):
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


# Rows with the same results share one.
ByCriterion = Mapping[str, Observed]


class GradedCase(Struct, frozen=True, gc=False, kw_only=True):
    id: str
    case_key: str
    content: str
    # It is not shown, and so not masked: masking can make different ids the same.
    conversation_id: str | None
    slices: dict[str, str]
    marks: Marks
    truths: Truths
    readings: ByCriterion
    # By grader, its own words: a judge's always, a check's where it erred or was wrong.
    said: dict[str, str]
    # The criteria that were decided against their label.
    wrong: tuple[str, ...]
    disposition: Disposition
    vetoed: bool
    reasons: list[Reason]
    empty_output: bool
    flaws: list[Flaw]

    @property
    def unit(self) -> str:
        """Cases of one unit are alike, so they are one observation: a conversation, or copies."""
        return self.conversation_id or self.content

    def truth(self, criterion: str) -> str | None:
        truth = self.truths.get(criterion)
        return truth.label if truth else None

    def is_unmeasured(self, criterion: str) -> bool:
        """Whether a call or a template failed. An invalid reply does measure the judge."""
        if self.readings[criterion].outcome != "error":
            return False
        graders = (one for name, one in self.readings.items() if name != DISPOSITION)
        return any(reading.outcome == "error" for reading in graders)


_UNMARKED = Marks()
# Most cases have one of a few readings, and can share it.
_reading = lru_cache(maxsize=4096)(Observed)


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


def row_of(decision: Decision, labelled: Labelled) -> GradedCase:
    grades = decision.grades
    seen = tuple([(grade.grader, _reading_of(grade)) for grade in grades])
    readings = _readings(seen, decision.disposition)
    wrong = _wrong(labelled.truths, readings)
    said = {
        g.grader: as_text(g.evidence.get("reason") or g.evidence.get("message") or g.evidence)
        for g in grades
        if g.evidence and (g.call or g.status == "error" or g.grader in wrong)
    }
    return GradedCase(
        id=decision.case_id,
        case_key=decision.case_key,
        conversation_id=labelled.conversation_id,
        content=labelled.content,
        slices=decision.slices,
        marks=labelled.marks,
        truths=labelled.truths,
        readings=readings,
        said=said,
        wrong=wrong,
        disposition=decision.disposition,
        vetoed=decision.vetoed,
        reasons=decision.reasons,
        empty_output=decision.empty_output,
        flaws=decision.flaws,
    )


def decided_again(row: GradedCase, contract: Contract) -> GradedCase:
    """The case as another policy decides it, from the same grades."""
    seen = tuple([(grader.name, row.readings[grader.name]) for grader in contract.graders])
    grades = [
        Grade(name, g.version, one.status, one.label, one.score, g.settings.severity, {})
        for g, (name, one) in zip(contract.graders, seen, strict=True)
    ]
    verdict = contract.policy.verdict(grades, row.empty_output, row.flaws)
    readings = _readings(seen, verdict.disposition)
    return replace(
        row,
        readings=readings,
        wrong=_wrong(row.truths, readings),
        disposition=verdict.disposition,
        vetoed=verdict.vetoed,
        reasons=verdict.reasons,
    )


def without_copies(rows: Iterable[GradedCase]) -> list[GradedCase]:
    """Copies are together one piece of evidence."""
    first: dict[str, GradedCase] = {}
    for row in rows:
        first.setdefault(row.content, row)
    return list(first.values())


def reaching_judges(rows: Sequence[GradedCase], contract: Contract) -> list[GradedCase]:
    """The cases that no check stops. Counting the others would flatter the judges."""
    checks = {check.name for check in contract.checks}
    counting = [check.name for check in contract.checks if check.settings.severity != "info"]

    def is_stopped(row: GradedCase) -> bool:
        return row.disposition != "pass" and (
            bool(row.empty_output or row.flaws)
            or any(reason.grader in checks for reason in row.reasons)
            or any(row.readings[name].outcome == "fail" for name in counting)
        )

    return [row for row in rows if not is_stopped(row)]


def published(row: GradedCase, with_policy: bool) -> JsonObject:
    grades = {
        name: {
            "outcome": reading.outcome,
            "label": reading.label,
            "score": reading.score,
            "said": row.said.get(name),
        }
        for name, reading in row.readings.items()
        if name != DISPOSITION
    }
    decision = {"disposition": row.disposition, "vetoed": row.vetoed, "reasons": row.reasons}
    return {
        "id": row.id,
        "slices": row.slices,
        "labels": {name: truth.label for name, truth in row.truths.items()},
        "wrong": row.wrong,
        "grades": grades,
        **(decision if with_policy else {}),
    }


@lru_cache(maxsize=4096)
def _readings(seen: tuple[tuple[str, Observed], ...], disposition: Disposition) -> ByCriterion:
    return {**dict(seen), DISPOSITION: Observed(OUTCOMES[disposition], disposition)}


def _wrong(truths: Truths, readings: ByCriterion) -> tuple[str, ...]:
    return tuple(
        name
        for name, truth in truths.items()
        if name in readings and readings[name].outcome == _OPPOSITE[truth.label]
    )


def _reading_of(grade: Grade) -> Observed:
    if not grade.evidence:
        return _reading(grade.status, grade.label, grade.score)
    invalid = grade.status == "error" and grade.evidence.get("code") in _INVALID
    # Of repeated votes only the first counts, so that each case is one observation.
    votes = grade.evidence.get("votes") if grade.call else None
    orders = (votes[0] if votes else grade.evidence).get("orders", ()) if grade.call else ()
    meanings = tuple(order.get("meaning") for order in orders if isinstance(order, dict))
    return _reading("invalid" if invalid else grade.status, grade.label, grade.score, meanings)
