"""Prometheus counters of what is graded. No label takes its value from a case."""

from collections import Counter as Tally
from collections.abc import Iterable

from prometheus_client import CollectorRegistry, Counter

from ...policy.contract import Contract
from ...schemas.records import DISPOSITIONS, STATUSES, Decision, Disposition, Reason

# Whether it is a revision, its disposition, whether it is vetoed, its reasons and its grades.
Outcome = tuple[bool, Disposition, bool, tuple[Reason, ...], tuple[tuple[str, str], ...]]


def outcomes_of(decisions: Iterable[Decision]) -> Iterable[Outcome]:
    """Cases come in few outcomes, so a counter is touched once for each of those.

    A counter cannot take a replaced case back, so its replacement counts as a revision of it.
    """
    return (
        (
            d.revision > 1 or d.replaces is not None,
            d.disposition,
            d.vetoed,
            tuple(d.reasons),
            tuple([(grade.grader, grade.status) for grade in d.grades]),
        )
        for d in decisions
        if not (d.sentinel or d.replaced_by)
    )


class DecisionCounters:
    def __init__(self, contract: Contract, registry: CollectorRegistry) -> None:
        def counter(name: str, meaning: str, *labels: str) -> Counter:
            return Counter(f"vetoline_{name}", meaning, labels, registry=registry)

        self._cases = counter("cases", "Cases, by their first disposition.", "disposition")
        self._revisions = counter("revisions", "Later decisions of cases.", "disposition")
        self._vetoes = counter("vetoed_cases", "Cases whose first decision has a veto.")
        self._grades = counter("grades", "Grades in first decisions.", "grader", "status")
        self._clauses = counter(
            "clauses", "Clauses that matched in first decisions.", "clause", "code", "grader"
        )
        # `increase` does not see the first rise of a series that was not there at zero.
        for disposition in DISPOSITIONS:
            self._cases.labels(disposition)
        for grader in contract.graders:
            for status in STATUSES:
                self._grades.labels(grader.name, status)

    def add(self, outcomes: Tally[Outcome]) -> None:
        for (is_revision, disposition, vetoed, reasons, grades), count in outcomes.items():
            if is_revision:
                self._revisions.labels(disposition).inc(count)
                continue
            self._cases.labels(disposition).inc(count)
            self._vetoes.inc(count * vetoed)
            for reason in reasons:
                self._clauses.labels(reason.clause, reason.code, reason.grader or "").inc(count)
            for grade in grades:
                self._grades.labels(*grade).inc(count)
