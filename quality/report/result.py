"""The report's result, which is also its JSON."""

from msgspec import Struct

from ...analytics.periods import Waiting
from ...analytics.summary import JudgeUse
from ...analytics.timeline import Milestone
from ...schemas.alerts import Alert
from ...schemas.records import PolicyRef
from ...schemas.times import Timestamp
from ..statistics.intervals import Rate
from .feedback import FeedbackFigures

# Weighted shares, by disposition or status. Each is None where sampling allows no rate.
Rates = dict[str, float | None]


class PeriodSpan(Struct):
    policy: PolicyRef
    first: Timestamp
    last: Timestamp
    cases: int


class FreezeNotice(Struct):
    code: str
    message: str


class ClauseFigures(Struct):
    code: str
    clause: str
    grader: str | None
    cases: int
    rate: float | None


class OverriddenClause(Struct):
    code: str
    clause: str
    grader: str | None
    overridden: int
    cases: int


class GraderFigures(Struct, rename={"passed": "pass"}):
    passed: int
    fail: int
    abstain: int
    error: int
    skipped: int
    rates: Rates
    appeals: int
    confirmed_misses: int
    calls: JudgeUse | None


class SliceFigures(Struct, rename={"passed": "pass"}):
    cases: int
    passed: int
    fail: int
    review: int
    incomplete: int
    vetoed: int
    rates: Rates


class Combination(Struct, rename={"passed": "pass"}):
    """The graders that had each status, in cases on which some grader objected."""

    passed: list[str]
    fail: list[str]
    abstain: list[str]
    error: list[str]
    skipped: list[str]
    cases: int
    rate: float | None


class ErrorFigures(Struct):
    grader: str
    code: str
    cases: int
    message: str


class AuditedCriterion(Struct):
    labelled: int
    false_accept_rate: Rate
    false_reject_rate: Rate


class AuditFigures(Struct):
    drawn: int
    answered: int
    criteria: dict[str, AuditedCriterion]


class LetterFigures(Struct):
    stage: str
    cause: str
    records: int


class Report(Struct, kw_only=True):
    run: int | None
    unfinished: bool
    period: PeriodSpan | None
    other_periods: list[PeriodSpan]
    changes: list[Milestone]
    freezes: list[FreezeNotice]
    alerts: list[Alert]
    # What retention removed: unread records that nobody has dismissed, and decisions.
    lost: int
    expired: int
    # From here to `feedback`, each figure is of `period`.
    cases: int
    outputs: int
    screened: int
    dispositions: dict[str, int]
    rates: Rates
    vetoed: int
    reasons: list[ClauseFigures]
    graders: dict[str, GraderFigures]
    plumbing: str | None
    appeals: int
    confirmed_misses: int
    errors: list[ErrorFigures]
    slices: dict[str, dict[str, SliceFigures]]
    combinations: list[Combination]
    overridden: list[OverriddenClause]
    audit: AuditFigures
    feedback: dict[str, FeedbackFigures]
    lag: dict[str, int]
    open_cases: Waiting
    queues: dict[str, Waiting]
    dead_letters: list[LetterFigures]
