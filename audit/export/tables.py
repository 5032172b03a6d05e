"""The exported tables: each one's columns, with their DuckDB types, and a case's rows in it."""

from collections.abc import Iterator, Mapping
from typing import Any

from msgspec.structs import asdict

from ...analytics.decided import DecidedCase
from ...analytics.summary import Spending
from ...schemas.feedback import Feedback, is_negative, number_in
from ...schemas.jsontext import as_text
from ...schemas.labels import current_labels
from ...schemas.records import Decision, Grade

_Cells = dict[str, Any]

_CASE = {"case_key": "VARCHAR", "case_id": "VARCHAR"}
COLUMNS = {
    "decisions": {
        **_CASE,
        "disposition": "VARCHAR",
        "vetoed": "BOOLEAN",
        "reason": "VARCHAR",
        "reasons": "STRUCT(code VARCHAR, clause VARCHAR, grader VARCHAR)[]",
        "routes": "VARCHAR[]",
        "slices": "MAP(VARCHAR, VARCHAR)",
        "conversation_id": "VARCHAR",
        "source": "VARCHAR",
        "weight": "DOUBLE",
        "received_at": "TIMESTAMPTZ",
        "decided_at": "TIMESTAMPTZ",
        "overridden_by": "VARCHAR",
        "decision_id": "VARCHAR",
        "revision": "INTEGER",
        "policy_id": "VARCHAR",
        "policy_digest": "VARCHAR",
    },
    "grades": {
        **_CASE,
        "grader": "VARCHAR",
        "version": "VARCHAR",
        "status": "VARCHAR",
        "label": "VARCHAR",
        "score": "DOUBLE",
        "severity": "VARCHAR",
        "evidence": "VARCHAR",
        "model": "VARCHAR",
        "reused": "BOOLEAN",
        "latency_ms": "BIGINT",
        "input_tokens": "BIGINT",
        "output_tokens": "BIGINT",
        "cost_usd": "DOUBLE",
    },
    "labels": {
        **_CASE,
        "criterion": "VARCHAR",
        "label": "VARCHAR",
        "labelled_by": "VARCHAR",
        "rationale": "VARCHAR",
        "blind": "BOOLEAN",
        "mark": "VARCHAR",
        "is_latest": "BOOLEAN",
        "labelled_at": "TIMESTAMPTZ",
    },
    "feedback": {
        **_CASE,
        "ref": "VARCHAR",
        "name": "VARCHAR",
        "value": "VARCHAR",
        "number": "DOUBLE",
        "negative": "BOOLEAN",
        "comment": "VARCHAR",
        "given_at": "TIMESTAMPTZ",
    },
}


def rows_of(
    case: DecidedCase, has_rates: bool, negative_at_most: Mapping[str, float]
) -> Iterator[tuple[str, _Cells]]:
    """Each row with its table's name. A column takes the record's field of the same name, unless
    it is given here. A column that is left out is null."""
    decision = case.decision
    key = {"case_key": decision.case_key, "case_id": decision.case_id}
    yield "decisions", _decision(decision, has_rates)
    for grade in decision.grades:
        yield "grades", _grade(grade) | key
    latest = current_labels(case.labels)
    for label in case.labels:
        cells = {"labelled_by": label.by, "is_latest": label in latest, "labelled_at": label.at}
        yield "labels", asdict(label) | cells | key
    for given in case.feedback:
        yield "feedback", feedback_row(given, negative_at_most) | key


def feedback_row(given: Feedback, negative_at_most: Mapping[str, float]) -> _Cells:
    return asdict(given) | {
        "number": number_in(given.value),
        "negative": is_negative(given.name, given.value, negative_at_most),
        "comment": given.comment or None,
        "given_at": given.at,
    }


def _decision(decision: Decision, has_rates: bool) -> _Cells:
    return asdict(decision) | {
        "reason": decision.reasons[0].code if decision.reasons else None,
        "source": as_text(decision.source) if decision.source else None,
        "weight": 1 / decision.probability if has_rates else None,
        "overridden_by": decision.override and decision.override.owner,
        "decision_id": decision.id,
        "policy_id": decision.policy.id,
        "policy_digest": decision.policy.digest,
    }


def _grade(grade: Grade) -> _Cells:
    cells = asdict(grade) | {"evidence": as_text(grade.evidence) if grade.evidence else None}
    if not (call := grade.call):
        return cells
    spent = Spending()
    spent.add(call, grade.status == "error")
    unspent = {"latency_ms": None, "input_tokens": 0, "output_tokens": 0} if call.reused else {}
    return cells | asdict(call) | unspent | {"cost_usd": spent.cost_usd}
