"""Counts disagreements, overrides and capped calls, which alert when they are frequent."""

from collections.abc import Iterator

from msgspec import Struct

from ...policy.precedence import criterion_of
from ...policy.rules import DISAGREEMENT, NO_OBJECTIONS
from ...schemas import times
from ...schemas.records import Decision
from ...schemas.times import Timestamp
from .findings import CASES_MAX, Kind, Symptom, reference

_HOUR_S = 3600
_NOT_RULES = ("override", *NO_OBJECTIONS, DISAGREEMENT)
# It is an alert if it happens to so many cases within so many seconds.
_OFTEN = {
    Kind.CRITERION_DISAGREEMENT: (1, _HOUR_S),
    Kind.JUDGE_CAP: (1, _HOUR_S),
    Kind.RULE_OVERRIDDEN: (3, 7 * 24 * _HOUR_S),
}


class _Series(Struct):
    kind: Kind
    subject: str
    message: str
    # When it last happened to each of the latest cases.
    cases: dict[str, Timestamp] = {}


class Incidents(Struct):
    series: dict[str, _Series] = {}

    def add_disagreements(self, decision: Decision) -> None:
        for reason in decision.reasons:
            if reason.code == DISAGREEMENT and not decision.override:
                name = criterion_of(reason)
                message = f"The judge {reason.grader} and a check disagree on {name}."
                self._add(Kind.CRITERION_DISAGREEMENT, name, message, decision, decision.decided_at)

    def add_refusal(self, decision: Decision) -> None:
        message = "Judge calls are refused at the cap. Raise it, or lower sampling.rate."
        self._add(Kind.JUDGE_CAP, "judges", message, decision, decision.decided_at)

    def add_override(self, decision: Decision) -> None:
        """An override to `fail` agrees with the rules that objected, so it is not counted."""
        override = decision.override
        if override is None or override.to == "fail":
            return
        for reason in decision.reasons:
            if reason.code not in _NOT_RULES:
                rule = " ".join(filter(None, [reason.clause, reason.grader]))
                message = f"People keep overriding {rule} ({reason.code}). It may be wrong."
                self._add(Kind.RULE_OVERRIDDEN, rule, message, decision, override.at)

    def review(self, now: Timestamp | None) -> Iterator[Symptom]:
        """`now` is None until the monitor has caught up, and nothing expires before that."""
        for key, series in list(self.series.items()):
            cases_min, within_s = _OFTEN[series.kind]
            if len(series.cases) >= cases_min:
                yield Symptom(series.kind, series.subject, series.message, list(series.cases))
            since = times.after(now, -within_s) if now else ""
            series.cases = {case: at for case, at in series.cases.items() if at >= since}
            if not series.cases:
                del self.series[key]

    def _add(
        self, kind: Kind, subject: str, message: str, decision: Decision, at: Timestamp
    ) -> None:
        cases = self.series.setdefault(f"{kind} {subject}", _Series(kind, subject, message)).cases
        cases[reference(decision)] = at
        if len(cases) > CASES_MAX:
            del cases[next(iter(cases))]
