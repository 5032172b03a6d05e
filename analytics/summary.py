"""Counts decisions by disposition, reason and grader, in memory that does not grow with them."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from ..policy.rules import NO_OBJECTIONS
from ..schemas.jsontext import JsonObject
from ..schemas.records import DISPOSITIONS, STATUSES, Decision, JudgeCall, Reason
from .profiles import Profile

# From this share on, one cause is worth a sentence. It may be the set-up's fault or the model's.
_NEARLY_ALL = 0.9
_PLUMBING_CASES_MIN = 5


@dataclass(slots=True)
class Count:
    """`weight` is how many outputs these cases stand for; without sampling, just themselves."""

    cases: int = 0
    weight: float = 0.0

    def add(self, cases: int, probability: float) -> None:
        self.cases += cases
        self.weight += cases / probability


def total_of(counts: Mapping[Profile, int]) -> Count:
    total = Count()
    for profile, cases in counts.items():
        total.add(cases, profile.probability)
    return total


@dataclass(slots=True)
class Spending:
    """A judge's calls, tokens and cost. The cost is None if any part of it is not known."""

    requests: int = 0
    reused: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cost_usd: float | None = 0.0

    def add(self, call: JudgeCall, erred: bool) -> None:
        if call.reused:
            self.reused += 1
            return
        self.requests += call.requests
        self.input_tokens += call.input_tokens or 0
        self.output_tokens += call.output_tokens or 0
        if call.cost_usd is not None and self.cost_usd is not None:
            self.cost_usd += call.cost_usd
        elif call.input_tokens is not None or not erred:
            self.cost_usd = None


@dataclass(slots=True)
class JudgeUse(Spending):
    # At most 2% too high. None if every answer was reused.
    latency_p50_ms: int | None = None
    latency_p95_ms: int | None = None


class Summary:
    """Counts of cases. Give `add` one decision for each case."""

    def __init__(self) -> None:
        # False where sampling left out outputs for which no case stands.
        self.stands_for_all = True
        self.total = Count()
        self.vetoed = Count()
        self.dispositions: dict[str, Count] = {disposition: Count() for disposition in DISPOSITIONS}
        self.reasons: defaultdict[Reason, Count] = defaultdict(Count)
        self.graders: defaultdict[str, dict[str, Count]] = defaultdict(
            lambda: {status: Count() for status in STATUSES}
        )
        self.spending: defaultdict[str, Spending] = defaultdict(Spending)
        # By (grader, code): how many, and the first one's message.
        self.errors: Counter[tuple[str, str]] = Counter()
        self.error_messages: dict[tuple[str, str], str] = {}
        # The first case to have each reason, for a reader to start from.
        self.examples: dict[Reason, str] = {}

    def add(self, decisions: Iterable[Decision]) -> None:
        alike: dict[object, list[Decision]] = defaultdict(list)
        for decision in decisions:
            outcomes = [(grade.grader, grade.status) for grade in decision.grades]
            key = (decision.disposition, decision.probability, *decision.reasons, *outcomes)
            alike[key].append(decision)
            for grade in decision.grades:
                if grade.call:
                    self.spending[grade.grader].add(grade.call, grade.status == "error")
                if grade.status == "error":
                    error = grade.grader, grade.evidence.get("code", "error")
                    self.errors[error] += 1
                    self.error_messages.setdefault(error, grade.evidence.get("message", ""))
        for group in alike.values():
            self.count(group[0], len(group))
            for reason in group[0].reasons:
                self.examples.setdefault(reason, group[0].case_id)

    def count(self, like: Decision | Profile, cases: int) -> None:
        """Count so many cases with the same results. Their calls and errors are not counted."""
        counts = [self.total, self.dispositions[like.disposition]]
        counts += [self.vetoed] if like.vetoed else []
        counts += (self.reasons[reason] for reason in like.reasons)
        counts += (self.graders[grade.grader][grade.status] for grade in like.grades)
        for count in counts:
            count.add(cases, like.probability)

    def share(self, count: Count) -> float | None:
        """A count's share of all outputs. Errors stay in the total, so they lower the pass rate."""
        is_known = self.stands_for_all and self.total.weight
        return count.weight / self.total.weight if is_known else None

    def plumbing(self) -> str | None:
        """A sentence, if nearly every case fails or errs for one cause."""
        cases = self.total.cases
        for (grader, code), count in self.errors.most_common(1):
            if count >= _NEARLY_ALL * cases:
                message = self.error_messages[grader, code]
                return f"{grader} could not grade {count:,} of {cases:,} cases ({code}): {message}"
        for reason, count in self.reasons.items():
            objects = reason.code not in (*NO_OBJECTIONS, "override")
            if objects and cases >= _PLUMBING_CASES_MIN and (self.share(count) or 0) >= _NEARLY_ALL:
                by = f" from {reason.grader}" if reason.grader else ""
                return f"{count.cases:,} of {cases:,} cases have the reason {reason.code}{by}."
        return None

    def as_json(self) -> JsonObject:
        return {
            "dispositions": {name: count.cases for name, count in self.dispositions.items()},
            "rates": {name: self.share(count) for name, count in self.dispositions.items()},
            "vetoed": self.vetoed.cases,
            "reasons": [
                {
                    "code": reason.code,
                    "clause": reason.clause,
                    "grader": reason.grader,
                    "cases": count.cases,
                    "rate": self.share(count),
                }
                for reason, count in self.reasons.items()
            ],
            "graders": {
                grader: {status: count.cases for status, count in statuses.items()}
                for grader, statuses in self.graders.items()
            },
        }
