"""Each grader's rate of vetoes, and of cases outside the slices that it is fit for."""

from collections.abc import Iterator
from math import log
from zlib import crc32

from msgspec import Struct, field

from ...schemas.records import Decision
from ..statistics.drift import BASELINE_CASES, Drift
from .findings import CASES_MAX, Kind, Lifted, Symptom, reference

_CONVERSATIONS_MAX = 500


class RateWatch(Struct):
    drift: Drift = field(default_factory=Drift)
    counted: int = 0
    # The latest hits: each one's place in the count, and its case.
    hits: list[tuple[int, str]] = []
    # The conversations that have had a hit. Turns are alike, so their later ones are not counted.
    spent: dict[int, bool] = {}
    finding: Symptom | None = None
    found_at: int = 0

    def add(self, decision: Decision, hit: bool, grader: str, vetoes: bool) -> None:
        if decision.conversation_id is not None:
            conversation = crc32(decision.conversation_id.encode())
            if conversation in self.spent:
                return
            if hit:
                self.spent[conversation] = True
                if len(self.spent) > _CONVERSATIONS_MAX:
                    del self.spent[next(iter(self.spent))]
        self.counted += 1
        if hit:
            self.hits = [*self.hits[1 - CASES_MAX :], (self.counted, reference(decision))]
        self.drift.add(hit)
        if self.drift.change and not self.finding and (vetoes or self.drift.change == "rose"):
            self.finding, self.found_at = self._finding(decision, grader, vetoes), self.counted

    def review(self, lifted: Lifted) -> Iterator[Symptom]:
        finding = self.finding
        # A rate that has lasted, or that a person has accepted, is learned as the new baseline.
        has_lasted = self.counted - self.found_at >= BASELINE_CASES
        if finding:
            yield finding
            if self.drift.change and (has_lasted or (finding.kind, finding.subject) in lifted):
                self.drift = Drift()
            if not self.drift.change:
                self.finding = None
        elif self.drift.change:  # Fewer unsupported cases are no fault.
            self.drift = Drift()

    def _finding(self, decision: Decision, grader: str, vetoes: bool) -> Symptom:
        usual = f"Its baseline is {self.drift.baseline:.2%} of {self.drift.cases:,} cases."
        place = self.hits[-1][0]
        if self.drift.change == "fell":
            message = (
                f"{grader} vetoes far fewer cases than it did, and none of the last "
                f"{self.counted - place:,}. {usual}"
            )
            return Symptom(Kind.VETO_RATE_FELL, grader, message, [reference(decision)])
        hits = self._hits_of_the_rise()
        share = f"{len(hits)} of the last {place - hits[0][0] + 1:,} cases"
        cases = [case for _, case in hits]
        if vetoes and self.drift.doubled:
            message = f"{grader} vetoes about twice as many cases as it did. {usual}"
            return Symptom(Kind.VETO_RATE_ROSE, grader, message, [case for _, case in self.hits])
        if vetoes:
            message = f"{grader} vetoed {share}. {usual}"
            return Symptom(Kind.VETO_RATE_ROSE, grader, message, cases)
        seen = next(grade.evidence for grade in decision.grades if grade.grader == grader)
        latest = f"{seen.get('slice')}={seen.get('found')}"[:100]
        message = f"{share} are outside the slices of {grader}, the latest in {latest}. {usual}"
        return Symptom(Kind.UNSUPPORTED_SLICE_GREW, grader, message, cases)

    def _hits_of_the_rise(self) -> list[tuple[int, str]]:
        """The run of latest hits that is least likely under the baseline."""
        assert self.drift.rise
        baseline = self.drift.rise.baseline

        def surprise(run: list[tuple[int, str]]) -> float:
            expected = baseline * (self.counted - run[0][0] + 1)
            return len(run) * log(len(run) / expected)

        return max((self.hits[first:] for first in range(len(self.hits))), key=surprise)
