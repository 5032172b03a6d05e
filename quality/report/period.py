"""All that a report says of one period's decisions. Only what people label takes more memory."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from math import ceil, log

from ...analytics.summary import Count, Summary
from ...policy.file import Sampling
from ...policy.policy import Policy
from ...policy.queues import marks_on
from ...policy.routes import AUDIT
from ...policy.sampling import Slices, stands_for_all
from ...schemas.labels import DISPOSITION, Label, Mark
from ...schemas.records import DISPOSITIONS, Decision, Reason, Status
from ...schemas.times import Timestamp
from ..gate.audit import Compared, blind_verdicts

# Past these, the slices of a name are counted together and further names not at all.
OTHER_VALUES = "(others)"
_SLICE_NAMES_MAX = 50
_SLICE_VALUES_MAX = 100
_COMBINATIONS_MAX = 1000
_LATENCY_STEP = 1.02

Combination = tuple[tuple[str, Status], ...]


class Latencies:
    """A histogram whose quantiles are at most 2% too high."""

    def __init__(self) -> None:
        self._counts: Counter[int] = Counter()

    def add(self, latency_ms: int) -> None:
        self._counts[ceil(log(max(latency_ms, 1), _LATENCY_STEP))] += 1

    def quantile_ms(self, share: float) -> int | None:
        left = share * self._counts.total()
        for step, count in sorted(self._counts.items()):
            if (left := left - count) <= 0:
                return int(_LATENCY_STEP**step)
        return None


class SliceCounts:
    def __init__(self) -> None:
        self.stands_for_all = True
        self.total = Count()
        self.vetoed = Count()
        self.dispositions = {disposition: Count() for disposition in DISPOSITIONS}

    def add(self, decision: Decision) -> None:
        self.total.add(1, decision.probability)
        self.vetoed.add(decision.vetoed, decision.probability)
        self.dispositions[decision.disposition].add(1, decision.probability)


class Period:
    """Give it one decision for each case, all of one contract."""

    def __init__(self, policy: Policy, labels: Mapping[str, Sequence[Label]]) -> None:
        self.policy = policy
        self._labels = labels
        self.summary = Summary()
        self.first: Timestamp = ""
        self.last: Timestamp = ""
        self.slices: dict[str, dict[str, SliceCounts]] = {}
        self.combinations: defaultdict[Combination, Count] = defaultdict(Count)
        self.latencies: defaultdict[str, Latencies] = defaultdict(Latencies)
        self.overridden: Counter[Reason] = Counter()
        # By grader, or "disposition" for the policy.
        self.marks: Counter[tuple[str, Mark]] = Counter()
        self.audits: defaultdict[str, list[Compared]] = defaultdict(list)
        self.audited = 0
        self.answered = 0

    def add(self, decisions: Sequence[Decision]) -> None:
        self.summary.add(decisions)
        times = [decision.received_at for decision in decisions]
        self.first, self.last = min(self.first or times[0], *times), max(self.last, *times)
        for decision in decisions:
            for name, value in decision.slices.items():
                self._add_to_slice(name, value, decision)
            self._add_grades(decision)
            self.audited += AUDIT in decision.routes
            if decision.override or decision.case_key in self._labels:
                self._add_peoples_word(decision, self._labels.get(decision.case_key, ()))

    def allow_for(self, sampling: Sampling, within: Slices) -> None:
        """Withhold the rates for which this sampling kept no case to speak."""
        total = self.summary.total
        self.summary.stands_for_all = stands_for_all(sampling, total.cases, total.weight, within)
        for name, values in self.slices.items():
            for value, one in values.items():
                own = {**within, name: [value]}
                one.stands_for_all = stands_for_all(
                    sampling, one.total.cases, one.total.weight, own
                )

    def _add_to_slice(self, name: str, value: str, decision: Decision) -> None:
        if name not in self.slices and len(self.slices) == _SLICE_NAMES_MAX:
            return
        values = self.slices.setdefault(name, {})
        if value not in values and len(values) >= _SLICE_VALUES_MAX:
            value = OTHER_VALUES
        (values.get(value) or values.setdefault(value, SliceCounts())).add(decision)

    def _add_grades(self, decision: Decision) -> None:
        objects = False
        for grade in decision.grades:
            objects = objects or grade.status not in ("pass", "skipped")
            if grade.call and not grade.call.reused:
                self.latencies[grade.grader].add(grade.call.latency_ms)
        if objects:
            combination: Combination = tuple((g.grader, g.status) for g in decision.grades)
            if combination in self.combinations or len(self.combinations) < _COMBINATIONS_MAX:
                self.combinations[combination].add(1, decision.probability)

    def _add_peoples_word(self, decision: Decision, history: Sequence[Label]) -> None:
        """It is set against what the policy itself made of the case, before any override."""
        own = self.policy.verdict(decision.grades, decision.empty_output, decision.flaws)
        if decision.disposition != own.disposition:
            self.overridden.update(own.reasons)
        graded = {g.grader: g.status for g in decision.grades} | {DISPOSITION: own.disposition}
        self.marks.update(marks_on(history, (n for n, said in graded.items() if said == "fail")))
        verdicts = blind_verdicts(history) if AUDIT in decision.routes else {}
        self.answered += bool(verdicts)
        conversation = decision.conversation_id or decision.case_key
        for name in verdicts.keys() & graded.keys():
            compared = Compared(verdicts[name], graded[name], conversation, decision.probability)
            self.audits[name].append(compared)
