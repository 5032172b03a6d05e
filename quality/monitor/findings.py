"""The symptoms that the monitor sees now, and the alerts that they begin and end."""

import re
from collections.abc import Collection, Iterable
from enum import StrEnum

from msgspec import Struct
from msgspec.structs import replace

from ...analytics.alerts import AlertHistory
from ...schemas.alerts import Alert
from ...schemas.jsontext import digest
from ...schemas.records import Decision
from ...schemas.times import Timestamp

CASES_MAX = 10
# An id may take 64 KiB, and the monitor's whole state is one record.
_ID_CHARS_MAX = 200


class Kind(StrEnum):
    SENTINEL_CHANGED = "sentinel_changed"
    SENTINEL_MISSING = "sentinel_missing"
    MODEL_CHANGED = "model_changed"
    GRADER_SILENT = "grader_silent"
    GRADER_ERRING = "grader_erring"
    ROLE_STALLED = "role_stalled"
    VETO_RATE_ROSE = "veto_rate_rose"
    VETO_RATE_FELL = "veto_rate_fell"
    UNSUPPORTED_SLICE_GREW = "unsupported_slice_grew"
    CRITERION_DISAGREEMENT = "criterion_disagreement"
    RULE_OVERRIDDEN = "rule_overridden"
    JUDGE_BACKLOG = "judge_backlog"
    JUDGE_CAP = "judge_cap"


# After these, the grades themselves can still be believed.
_WARNINGS = (
    Kind.UNSUPPORTED_SLICE_GREW,
    Kind.CRITERION_DISAGREEMENT,
    Kind.RULE_OVERRIDDEN,
    Kind.JUDGE_BACKLOG,
    Kind.JUDGE_CAP,
)
FREEZING = tuple(kind for kind in Kind if kind not in _WARNINGS)

# The kind and subject of each open alert whose freeze a person has lifted.
Lifted = Collection[tuple[str, str]]


class Symptom(Struct, frozen=True):
    kind: Kind
    subject: str
    message: str
    # Each as `reference` gives it.
    cases: list[str] = []


def reference(decision: Decision) -> str:
    """The case's key and its id; or its key alone, if the id is too long to keep."""
    is_short = len(decision.case_id) <= _ID_CHARS_MAX
    return f"{decision.case_key} {decision.case_id}" if is_short else decision.case_key


def alerts_for(findings: Iterable[Symptom], history: AlertHistory, now: Timestamp) -> list[Alert]:
    """An id comes from the alert's place in the history. So two workers that both believe they
    are the monitor give the same ids, and one's alerts are repeats of the other's."""
    found = {(finding.kind.value, finding.subject): finding for finding in findings}
    ends = [_end(alert, now) for key, alert in history.open.items() if key not in found]
    begins = [
        Alert(
            id=digest([*key, history.last_ids.get(key)]),
            state="begin",
            kind=key[0],
            subject=finding.subject,
            message=finding.message,
            case_ids=[_key_and_id(one)[1] for one in finding.cases[-CASES_MAX:]],
            case_keys=[_key_and_id(one)[0] for one in finding.cases[-CASES_MAX:]],
            freezes=finding.kind in FREEZING,
            at=now,
        )
        for key, finding in found.items()
        if key not in history.open
    ]
    return [*ends, *begins]


def _key_and_id(case: str) -> tuple[str, str]:
    both = re.fullmatch(r"(?s)([0-9a-f]{32}) (.*)", case)
    return (both[1], both[2]) if both else (case, case)


def _end(begin: Alert, now: Timestamp) -> Alert:
    message = f"It began at {begin.at}: {begin.message}"
    return replace(
        begin, id=digest([begin.id]), state="end", message=message, freezes=False, at=now
    )
