"""Prometheus counters of what is graded. No label takes its value from a case."""

from collections import Counter as Tally
from collections.abc import Iterable

from prometheus_client import CollectorRegistry, Counter, Histogram, disable_created_metrics

from ...policy.contract import Contract
from ...schemas.records import DISPOSITIONS, STATUSES, Decision, Disposition, Grade, Reason

disable_created_metrics()

_LATENCY_BUCKETS_S = (0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120)

# Whether it is a revision, its disposition, whether it is vetoed, its reasons and its grades.
Outcome = tuple[bool, Disposition, bool, tuple[Reason, ...], tuple[tuple[str, str], ...]]


def outcomes_of(decisions: Iterable[Decision]) -> Iterable[Outcome]:
    """Cases come in few outcomes, so a counter is touched once for each of those."""
    return (
        (
            d.revision > 1,
            d.disposition,
            d.vetoed,
            tuple(d.reasons),
            tuple([(grade.grader, grade.status) for grade in d.grades]),
        )
        for d in decisions
        if not d.sentinel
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


class CallCounters:
    """Counted where the calls are made, so late grades, retries and sentinels are paid for too."""

    def __init__(self, contract: Contract) -> None:
        self.registry = CollectorRegistry()

        def counter(name: str, meaning: str, *labels: str) -> Counter:
            labels = ("grader", *labels)
            return Counter(f"vetoline_judge_{name}", meaning, labels, registry=self.registry)

        self._requests = counter("requests", "Requests sent to a model, retries included.")
        self._tokens = counter("tokens", "Tokens that the provider reported.", "direction")
        self._cost = counter("cost_usd", "What the calls cost, where the price is known.")
        self._latency = Histogram(
            "vetoline_judge_latency_seconds",
            "From a grade's first request to its last reply.",
            ["grader"],
            buckets=_LATENCY_BUCKETS_S,
            registry=self.registry,
        )
        for judge in contract.judges:
            self._requests.labels(judge.name)

    def add(self, grade: Grade) -> None:
        call, name = grade.call, grade.grader
        if call is None or call.reused:
            return
        self._requests.labels(name).inc(call.requests)
        self._latency.labels(name).observe(call.latency_ms / 1000)
        for direction, tokens in (("input", call.input_tokens), ("output", call.output_tokens)):
            if tokens is not None:
                self._tokens.labels(name, direction).inc(tokens)
        if call.cost_usd is not None:
            self._cost.labels(name).inc(call.cost_usd)
