"""All that the monitor knows, as one fold over decisions.

Invariants:
- Its size depends on the graders, sentinels and partitions, and never on the traffic.
- What `add` finds, the next `review` reports, even if it is over by then. Watches forget a
  finding only after they have yielded it.
"""

from collections.abc import Iterable, Iterator

from msgspec import Struct, field

from ...analytics.alerts import AlertHistory
from ...graders.spec import UNSUPPORTED_SLICE
from ...policy.contract import Contract
from ...policy.precedence import is_veto
from ...policy.rules import DISAGREEMENT
from ...schemas.alerts import Alert
from ...schemas.jsontext import digest
from ...schemas.records import Decision
from ...schemas.times import Timestamp
from .backlogs import Backlogs
from .findings import Lifted, Symptom, alerts_for
from .graders import ErrorWatch, ModelWatch, is_refused
from .incidents import Incidents
from .rates import RateWatch
from .rounds import Rounds

# A sentinel's timeout runs from its checks, and its decision then has to reach the monitor.
_ROUND_GRACE_S = 15


class Watch(Struct):
    timeout_s: float = 0.0
    sampling: str = ""
    # These four are by grader.
    errors: dict[str, ErrorWatch] = {}
    models: dict[str, ModelWatch] = {}
    vetoes: dict[str, RateWatch] = {}
    unsupported: dict[str, RateWatch] = {}
    incidents: Incidents = field(default_factory=Incidents)
    rounds: Rounds = field(default_factory=Rounds)
    backlogs: Backlogs = field(default_factory=Backlogs)

    def fit(self, contract: Contract) -> None:
        """Watch this contract's graders. An edited grader keeps its baseline, so a bad edit
        shows."""
        rules = contract.policy.rules
        self.timeout_s = rules.timeout_seconds
        sampling = contract.file.sampling
        # Every veto of a check is kept, so sampling changes their share of what is graded.
        if self.sampling != (chosen := digest([sampling.rate, sampling.by_slice])):
            self.sampling, self.vetoes, self.unsupported = chosen, {}, {}
        sliced = [grader.name for grader in contract.graders if grader.settings.slices]
        self.errors = {name: self.errors.get(name) or ErrorWatch() for name in rules.required}
        self.models = {j.name: self.models.get(j.name) or ModelWatch() for j in contract.judges}
        self.vetoes = {name: self.vetoes.get(name) or RateWatch() for name in rules.vetoing()}
        self.unsupported = {name: self.unsupported.get(name) or RateWatch() for name in sliced}
        if contract.file.sentinels is None:
            self.rounds = Rounds()

    def add(self, decisions: Iterable[Decision]) -> None:
        """Give each decision once, in its partition's order. Rates count only first revisions."""
        for decision in decisions:
            if decision.replaced_by:
                continue
            if decision.sentinel:
                self.rounds.add(decision)
            else:
                # A replacement's turn has been counted already.
                if decision.revision == 1 and not decision.replaces:
                    self._count(decision)
                elif decision.override:
                    self.incidents.add_override(decision)
                # A disagreement is always the last reason.
                if decision.reasons and decision.reasons[-1].code == DISAGREEMENT:
                    self.incidents.add_disagreements(decision)
            if self.models:
                self._note_calls(decision)

    def review(
        self, history: AlertHistory, watched_to: Timestamp | None, now: Timestamp
    ) -> list[Alert]:
        """The alerts to log. They must be in `history` by the next review."""
        lifted = {key for key, alert in history.open.items() if history.is_lifted(alert.id)}
        return alerts_for(self._findings(lifted, watched_to), history, now)

    def _count(self, decision: Decision) -> None:
        vetoing = [r.grader for r in decision.reasons if is_veto(r)] if decision.vetoed else ()
        for grade in decision.grades:
            name, status = grade.grader, grade.status
            if status == "skipped" or (status == "error" and is_refused(grade)):
                continue
            if name in self.errors and (status == "error" or self.errors[name].errors):
                self.errors[name].add(decision, grade)
            if status == "error":
                continue
            if name in self.vetoes:
                self.vetoes[name].add(decision, name in vetoing, name, vetoes=True)
            if name in self.unsupported:
                is_outside = grade.label == UNSUPPORTED_SLICE
                self.unsupported[name].add(decision, is_outside, name, vetoes=False)

    def _note_calls(self, decision: Decision) -> None:
        for grade in decision.grades:
            if grade.grader in self.models:
                self.models[grade.grader].add(decision, grade)
                if is_refused(grade) and not decision.override:
                    self.incidents.add_refusal(decision)

    def _findings(self, lifted: Lifted, watched_to: Timestamp | None) -> Iterator[Symptom]:
        yield from self.rounds.review(self.timeout_s + _ROUND_GRACE_S, lifted)
        for models in self.models.values():
            yield from models.review(lifted)
        for errors in self.errors.values():
            yield from errors.review()
        for rate in (*self.vetoes.values(), *self.unsupported.values()):
            yield from rate.review(lifted)
        yield from self.backlogs.review(self.timeout_s)
        yield from self.incidents.review(watched_to)
