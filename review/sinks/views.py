"""What a sink may show of a record. Every sink goes through here, so an audit stays blind."""

import msgspec

from ...policy.routes import AUDIT
from ...schemas.jsontext import JsonObject, as_text
from ...schemas.records import Grade, Review
from .base import Sent

# A list of what may be shown, so that a field added later is hidden until someone decides.
# Priority and owner can follow from the reasons, and a quick decision betrays a veto.
_BLIND_FIELDS = (
    "id",
    "action",
    "route",
    "case_id",
    "case_key",
    "decision_id",
    "policy",
    "slices",
    "case",
    "conversation_id",
    "source",
    "received_at",
)


def as_json(record: Sent) -> JsonObject:
    whole = msgspec.to_builtins(record)
    if isinstance(record, Review) and record.route == AUDIT:
        return {field: whole[field] for field in _BLIND_FIELDS}
    return whole


def verdict_lines(review: Review, *, evidence: bool = True) -> list[str]:
    """The disposition, the reasons, what the graders that objected saw, and what users said."""
    if review.route == AUDIT:
        return []
    lines = [f"Disposition: {review.disposition}{' (vetoed)' if review.vetoed else ''}"]
    lines += (
        f"Reason: {reason.code} ({reason.clause}{f', {reason.grader}' if reason.grader else ''})"
        for reason in review.reasons
    )
    for grade in review.grades:
        if grade.status not in ("pass", "skipped"):
            said = explanation(grade) if evidence else ""
            lines.append(f"{grade.grader}: {grade.label or grade.status}{said and f'. {said}'}")
    for given in review.case.get("feedback", ()):
        said = " ".join(given["comment"].split()) if evidence else ""
        lines.append(f"A user's {given['name']}: {given['value'] or '-'}{said and f'. {said}'}")
    return lines


def explanation(grade: Grade) -> str:
    match grade.evidence:
        case {"findings": [{"rule": rule, "where": where}, *_], "count": int(count)}:
            return f"{rule} in {where}" + (f", and {count - 1:,} more" if count > 1 else "")
    return as_text(
        grade.evidence.get("reason") or grade.evidence.get("message") or grade.evidence or ""
    )


def output_text(review: Review) -> str:
    sample = review.case.get("sample") or {}
    parts = [sample.get("output_text"), sample.get("output_tools")]
    return "\n\n".join(as_text(part) for part in parts if part)


def input_text(review: Review) -> str:
    lines = []
    for key, value in (review.case.get("item") or {}).items():
        if key == "messages" and isinstance(value, list):
            lines += map(_message_text, value)
        else:
            lines.append(_headed(key, value))
    return "\n".join(lines)


def _message_text(message: object) -> str:
    match message:
        case {"role": str(role), "content": str(content), **others} if not any(others.values()):
            return _headed(role, content)
    return as_text(message)


def _headed(name: str, value: object) -> str:
    # Only a name starts at the margin, so no text can pose as another turn.
    return "\n  ".join([f"{' '.join(name.split())}:", *as_text(value).splitlines()])
