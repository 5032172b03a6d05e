"""The resolver: a pure fold over one partition of `grades`.

Invariants:
- A case is unknown, open or decided. All that is kept of a decided case is its last decision.
- An open case has had no decision since the record that opened it. So folding again from the
  oldest such record, past what each case's last decision covers, restores the same state.
- The first record stands, except that a real grade replaces an error.
- A record causes one decision at most, and a replaced case gets no more.
"""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple, assert_never

from msgspec.structs import replace

from ..graders.spec import AFTER_VETO
from ..schemas import times
from ..schemas.records import (
    Decision,
    Expiry,
    Grade,
    GradesRecord,
    JudgeGrade,
    Override,
    Plan,
    Replacement,
    Review,
    Timeout,
)
from ..schemas.times import Timestamp
from .decisions import FirstDecisions, as_replaced, decide
from .policy import Policy
from .precedence import is_unreported
from .routes import reviews_for

# Judges that were away come back together. A late grade waits this long for the others,
# so that their return is one revision and not one for each.
LATE_GRADE_WAIT_S = 15
# However wrong a clock is, adding that wait must not run off the calendar.
_LAST_TIME = "9999-01-01T00:00:00.000Z"


@dataclass(slots=True)
class OpenCase:
    about: Plan | Decision
    grades: dict[str, Grade]
    awaited: set[str]
    deadline: Timestamp
    opened_offset: int
    override: Override | None


class Refusal(NamedTuple):
    override: Override
    offset: int
    cause: str
    message: str


@dataclass
class Resolved:
    decisions: list[Decision] = field(default_factory=list)
    reviews: list[Review] = field(default_factory=list)
    refusals: list[Refusal] = field(default_factory=list)


class Resolver:
    def __init__(self, policies: Mapping[str, Policy]) -> None:
        """`policies`, by digest, must hold each policy by the time that a case needs it."""
        self._policies = policies
        # In the order of opening.
        self.open: dict[str, OpenCase] = {}
        self.dropped: Counter[str] = Counter()

    def fold(
        self, records: Iterable[tuple[int, GradesRecord]], decided: dict[str, Decision]
    ) -> Resolved:
        """`decided` has the last decision of these records' cases, and is kept up to date."""
        resolved, first = Resolved(), FirstDecisions(self._policies)
        for offset, record in records:
            key = record.case_key
            last = decided.get(key)
            if isinstance(record, Plan) and not (last or record.awaited or key in self.open):
                decision = first.of(record, offset)
            elif not (decision := self._next(record, offset, last, resolved.refusals)):
                continue
            decided[key] = decision
            resolved.decisions.append(decision)
            if decision.routes or last:
                policy = self._policies[decision.policy.digest]
                resolved.reviews += reviews_for(policy, decision, last)
        return resolved

    def oldest_open_offset(self) -> int | None:
        return next((case.opened_offset for case in self.open.values()), None)

    def overdue(self, now: Timestamp) -> list[str]:
        return [key for key, case in self.open.items() if case.deadline <= now]

    def _next(
        self, record: GradesRecord, offset: int, last: Decision | None, refusals: list[Refusal]
    ) -> Decision | None:
        """The decision that this record causes, if it causes one."""
        key = record.case_key
        if last and offset <= last.grades_offset:
            # Decided already: before a restart, or by a worker that was further on.
            self.open.pop(key, None)
            return None
        case = self._apply(record, offset, self.open.get(key), last, refusals)
        if case is None:
            return None
        if case.awaited:
            self.open[key] = case
            return None
        self.open.pop(key, None)
        policy = self._policies[case.about.policy.digest]
        grades = list(case.grades.values())
        decision = decide(policy, case.about, grades, last, case.override, record.at, offset)
        return as_replaced(decision, record.by) if isinstance(record, Replacement) else decision

    def _apply(
        self,
        record: GradesRecord,
        offset: int,
        case: OpenCase | None,
        last: Decision | None,
        refusals: list[Refusal],
    ) -> OpenCase | None:
        """The case after this record, or None if the record changes nothing."""
        if last and last.replaced_by and not isinstance(record, Override):
            return self._drop("replaced_case")
        match record:
            case Plan():
                return self._drop("repeated_plan") if case else self._plan(record, offset, last)
            case JudgeGrade():
                return self._grade(record, offset, case, last)
            case Timeout():
                if case is None or record.at < case.deadline:
                    return None
                case.awaited.clear()
                return case
            case Override():
                return _override(record, offset, case, last, refusals)
            case Expiry():
                case = case or (_reopened(last, offset, record.at) if last else None)
                if case is None or not case.override or case.override.id != record.override_id:
                    return None
                case.override = None
                return case
            case Replacement():
                # The case is unknown if sampling left it out.
                case = case or (_reopened(last, offset, record.at) if last else None)
                if case:
                    case.awaited, case.override = set(), None
                return case
            case _:
                assert_never(record)

    def _plan(self, plan: Plan, offset: int, last: Decision | None) -> OpenCase | None:
        if last is None or not _same_versions(plan, last):
            grades = {grade.grader: grade for grade in plan.grades}
            override = last.override if last else None
            return OpenCase(plan, grades, set(plan.awaited), plan.deadline, offset, override)
        case = _reopened(last, offset, plan.deadline)
        mended = {g.grader: g for g in plan.grades if _mends(g, case.grades[g.grader])}
        if not self._policies[plan.policy.digest].vetoes([*(case.grades | mended).values()]):
            # The repeat's veto conflicts with a grade that stands, so it excuses no judge.
            mended = {name: g for name, g in mended.items() if not _is_after_veto(g)}
        is_retry = plan.retries == last.id
        if not mended and not is_retry:
            return self._drop("repeated_plan")
        case.grades.update(mended)
        erred = {name for name, grade in case.grades.items() if grade.status == "error"}
        case.awaited = erred.intersection(plan.awaited)
        return case

    def _grade(
        self, record: JudgeGrade, offset: int, case: OpenCase | None, last: Decision | None
    ) -> OpenCase | None:
        if case is None:
            if last is None:
                return self._drop("unknown_case")
            timeout_s = self._policies[last.policy.digest].rules.timeout_seconds
            deadline = times.after(min(record.at, _LAST_TIME), min(timeout_s, LATE_GRADE_WAIT_S))
            case = _reopened(last, offset, deadline)
            others = (g for g in last.grades if g.grader != record.grade.grader)
            case.awaited = {grade.grader for grade in others if is_unreported(grade)}
        grade = record.grade
        current = case.grades.get(grade.grader)
        if current is None or current.version != grade.version:
            return self._drop("unplanned_grade")
        if grade.grader not in case.awaited and not _mends(grade, current):
            same = (grade.status, grade.label) == (current.status, current.label)
            return self._drop("repeated_grade" if same else "conflicting_grade")
        if grade.severity != current.severity:  # It was asked for under another policy.
            grade = replace(grade, severity=current.severity)
        case.grades[grade.grader] = grade
        case.awaited.discard(grade.grader)
        return case

    def _drop(self, why: str) -> None:
        self.dropped[why] += 1


def _reopened(last: Decision, offset: int, deadline: Timestamp) -> OpenCase:
    grades = {grade.grader: grade for grade in last.grades}
    return OpenCase(last, grades, set(), deadline, offset, last.override)


def _mends(grade: Grade, current: Grade) -> bool:
    return current.status == "error" and grade.status != "error"


def _is_after_veto(grade: Grade) -> bool:
    return (grade.status, grade.label) == ("skipped", AFTER_VETO)


def _same_versions(plan: Plan, last: Decision) -> bool:
    planned = {grade.grader: grade.version for grade in plan.grades}
    used = {grade.grader: grade.version for grade in last.grades}
    return plan.policy.digest == last.policy.digest and planned == used


def _override(
    override: Override,
    offset: int,
    case: OpenCase | None,
    last: Decision | None,
    refusals: list[Refusal],
) -> OpenCase | None:
    if last is None:
        cause, message = "unknown_case", "No decision is known for this case."
    elif last.replaced_by:
        cause = "stale_revision"
        message = f"A late span has replaced this case. Amend the new one, {last.replaced_by}."
    elif last.override and last.override.id == override.id:
        return None
    elif last.id != override.amends:
        cause = "stale_revision"
        message = f"The case is now at revision {last.revision}, decision {last.id}. Amend that."
    elif case:
        cause, message = "stale_revision", "New grades are arriving. Amend the next revision."
    else:
        case = _reopened(last, offset, override.at)
        case.override = override
        return case
    refusals.append(Refusal(override, offset, cause, message))
    return None
