"""Says what went wrong in a failing case, less the values that differ from case to case."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from ...graders.objections import objects_in
from ...schemas.jsontext import JsonObject, as_text
from ...schemas.records import Decision, Grade

# A reason's start says what went wrong, and thousands of them are held in memory.
_REASON_CHARS_MAX = 600
_INDEX = re.compile(r"\[\d+\]")
_TOOL_RULES = {
    "forbidden": "calls {tool}, which is forbidden",
    "allowed": "calls {tool}, which is not allowed",
    "required": "does not call {tool}",
}


class CaseSymptom(NamedTuple):
    grader: str
    # Equal texts are one mode. A reason in free words is first clustered with those like it.
    text: str
    is_free_text: bool = False


def symptoms_of(decision: Decision) -> list[CaseSymptom]:
    """Of the graders that the policy held against the case, or that a fitted table may have."""
    named = {reason.grader for reason in decision.reasons}
    found = (
        symptom
        for grade in decision.grades
        if grade.status == "fail" and (grade.severity != "info" or grade.grader in named)
        for symptom in _symptoms(grade)
    )
    return list(dict.fromkeys(found))


def _symptoms(grade: Grade) -> list[CaseSymptom]:
    match grade.evidence:
        case {"reason": str(reason)} if grade.call:
            return [CaseSymptom(grade.grader, reason[:_REASON_CHARS_MAX], is_free_text=True)]
        case _ if grade.call:
            return []  # A judge whose reason is gone says nothing of what went wrong.
        case {"details": str(reason) | {"reason": str(reason)}}:
            return [CaseSymptom(grade.grader, reason[:_REASON_CHARS_MAX], is_free_text=True)]
    return [CaseSymptom(grade.grader, text) for text in [*_faults(grade.evidence)] or ["fails"]]


def _faults(evidence: JsonObject) -> Iterator[str]:
    """Another package's evidence can have any shape, so nothing here is assumed."""
    for finding in objects_in(evidence.get("findings")):
        yield f"finds {finding.get('rule')}"
    for error in objects_in(evidence.get("errors")):
        yield _invalid(error)
    for violation in objects_in(evidence.get("violations")):
        yield _broken_rule(violation)
    match evidence:
        case {"pattern": pattern, "expect": expect}:
            yield f"{'matches' if expect == 'absent' else 'does not match'} {pattern}"
        case {"length": int(length), "max": int(most) | float(most)} if length > most:
            yield "is too long"
        case {"length": int(length), "min": int(least) | float(least)} if length < least:
            yield "is too short"
        case {"unknown": _, "allowed": _}:
            yield "cites a source that it was not given"
        case {"cited": _, "min": _}:
            yield "cites too few sources"
        case {"expr": expression}:
            yield f"does not meet {expression}"
        case {"actual": None, "reason": reason}:
            yield as_text(reason)


def _broken_rule(violation: JsonObject) -> str:
    tool = "tools" if violation.get("tool") == "*" else as_text(violation.get("tool"))
    match violation:
        case {"not_yet_called": list(missing)}:
            return f"calls {tool} before {' and '.join(map(as_text, missing))}"
        case {"count": int(count), "max": int(most) | float(most)} if count > most:
            return f"calls {tool} too often"
        case {"rule": "counts"}:
            return f"calls {tool} too seldom"
        case {"rule": str(rule)} if rule in _TOOL_RULES:
            return _TOOL_RULES[rule].format(tool=tool)
    return f"calls {tool}, and {_invalid(violation)}"


def _invalid(error: JsonObject) -> str:
    path = _INDEX.sub("[*]", as_text(error.get("path", "")))
    message = as_text(error.get("message", "is out of bounds"))
    # Where a text stops being JSON differs from case to case.
    message = "".join(message.partition("not JSON")[:2])
    return f"{path}: {message}" if path not in ("", "$") else message
