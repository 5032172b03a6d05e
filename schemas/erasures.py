"""The record of an erasure, and what is left of every other record after one.

Text goes and outcomes stay, so an erased record decides, counts and replays as it did.
"""

import re
from collections.abc import Iterable
from typing import Any, Literal

from msgspec.structs import replace

from .cases import payload_of
from .feedback import Feedback, is_free_text
from .jsontext import digest, digest_bytes
from .labels import Label
from .records import (
    Case,
    DeadLetter,
    Decision,
    Grade,
    JudgeGrade,
    JudgeRequest,
    Override,
    Plan,
    Record,
    Review,
)
from .spans import Span
from .times import Timestamp

SubjectKind = Literal["user", "conversation", "case"]

ERASED = "[ERASED]"
# The cases that late spans give one turn share this much of their keys.
TURN_DIGITS = 16
_SAMPLE = {"output_text": ERASED, "output_tools": []}
_SOURCE = {"erased": True}
_KEY_IN_JSON = re.compile(rb'"case_key": ?"([0-9a-f]{%d})' % TURN_DIGITS)
# In Avro, "@" is the length of a text of 32 bytes.
_KEY_IN_AVRO = re.compile(rb"@([0-9a-f]{%d})" % TURN_DIGITS)


class Erasure(Record, frozen=True, kw_only=True):
    """One person's text was removed. It names what was removed only by digests."""

    kind: SubjectKind
    # Of the time, the kind and the id that was given.
    subject: str
    by: str
    reason: str
    cases: int
    # The first 16 digits of each case's key.
    turns: list[str]
    # Of trace ids; and of the payloads of dead letters and of clients' messages.
    traces: list[str]
    payloads: list[str]
    # Of the ids by which feedback can name the cases.
    refs: list[str] = []
    at: Timestamp


def subject_digest(at: Timestamp, kind: SubjectKind, name: str) -> str:
    return digest([at, kind, name])


def is_erased(record: Case | Decision | Review) -> bool:
    """A client can send such a `source`, so a case must also have no text."""
    has_sample = isinstance(record, Case) and (record.item or record.sample != _SAMPLE)
    return record.source == _SOURCE and not has_sample


class Erased:
    """All that some erasures cover."""

    def __init__(self, erasures: Iterable[Erasure] = ()) -> None:
        self.turns: set[str] = set()
        self.traces: set[str] = set()
        self.payloads: set[str] = set()
        self.refs: set[str] = set()
        for erasure in erasures:
            self.add(erasure)

    def __bool__(self) -> bool:
        return bool(self.turns or self.traces or self.payloads or self.refs)

    def add(self, erasure: Erasure) -> None:
        self.turns.update(erasure.turns)
        self.traces.update(erasure.traces)
        self.payloads.update(erasure.payloads)
        self.refs.update(erasure.refs)

    def has_case(self, case_key: str) -> bool:
        return case_key[:TURN_DIGITS] in self.turns

    def has_case_in(self, data: bytes, *, is_json: bool) -> bool:
        """Whether these encoded records name an erased case. It is quicker than decoding them."""
        found = (_KEY_IN_JSON if is_json else _KEY_IN_AVRO).findall(data)
        return not self.turns.isdisjoint(map(bytes.decode, found))

    def has_payload(self, data: bytes) -> bool:
        """Of a dead letter or a client's message, which may also be about a case by its key."""
        has_case = self.has_case_in(data, is_json=True) or self.has_case_in(data, is_json=False)
        return has_case or digest_bytes(data) in self.payloads

    def applied_to(self, record: Any) -> Any:
        """The record without its text, if it is covered; or else that very record."""
        if isinstance(record, DeadLetter):
            if not self.has_payload(payload_of(record)):
                return record
            # As `cut`, it is never sent again; it still counts until it is dismissed.
            return replace(record, message=ERASED, payload=ERASED, encoding="text", cut=True)
        if isinstance(record, Span):
            return replace(record, step=ERASED) if record.key in self.traces else record
        if isinstance(record, Feedback):
            return without_text(record) if digest(record.ref) in self.refs else record
        return without_text(record) if self.has_case(getattr(record, "case_key", "")) else record


def has_text(record: Any) -> bool:
    return without_text(record) != record


def without_text(record: Any) -> Any:
    match record:
        case Case():
            return replace(record, item={}, sample=_SAMPLE, labels={}, source=_SOURCE)
        case JudgeRequest():
            return replace(record, question={})
        case JudgeGrade():
            return replace(record, grade=_outcome(record.grade))
        case Override():
            return replace(record, reason=ERASED, evidence=ERASED, excerpt={})
        case Label():
            return replace(record, rationale=record.rationale and ERASED)
        case Feedback():
            value = ERASED if is_free_text(record.value) else record.value
            return replace(record, value=value, comment=record.comment and ERASED)
        case Plan() | Decision() | Review():
            emptied = {"case" if isinstance(record, Review) else "excerpt": {}}
            if isinstance(record, Decision) and record.override:
                emptied["override"] = without_text(record.override)
            grades = [_outcome(grade) for grade in record.grades]
            return replace(record, grades=grades, source=_SOURCE, **emptied)
        case _:
            return record


def _outcome(grade: Grade) -> Grade:
    """An error's code stays, since the policy and the counts read it."""
    if not grade.evidence:
        return grade
    has_code = grade.status == "error" and "code" in grade.evidence
    code = {"code": grade.evidence["code"]} if has_code else {}
    return replace(grade, evidence={**code, "message": ERASED})
