"""Sorts a candidate's cases into the gate's parts, strata and conversations, on disk."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence

from ...policy.routes import AUDIT
from ...policy.sampling import is_sampled, rate_for
from ...schemas.errors import UserError
from ...schemas.labels import Label
from ...schemas.records import Case, Decision
from ...schemas.times import Timestamp
from ...streams.scratch import scratch_database
from ..deployments import Deployments
from .audit import Audited, answer_on_pass
from .findings import Part, Slice
from .pass_bound import Stratum

EVERY_VALUE = "*"
_PARTS_MAX = 1000
_TURNS = "CREATE TABLE turns (conversation, part, rate, passes, drawn, confirmed, refuted)"
_CONVERSATIONS = """
    SELECT part, rate, count(*), sum(passes), sum(drawn), sum(confirmed), sum(refuted)
    FROM turns GROUP BY conversation, part, rate"""


class PartSorter:
    """`each` is as the policy's `gate.slices`. Cases from before `bound_since` count in the
    rates, but not in the bound."""

    def __init__(
        self,
        each: Mapping[str, Sequence[str]],
        deployments: Deployments,
        labels: Mapping[str, Sequence[Label]],
        judges: Collection[str],
        bound_since: Timestamp,
    ) -> None:
        self._each = each
        self._deployments = deployments
        self._labels = labels
        self._judges = judges
        self._bound_since = bound_since
        named = {(name, value) for name in each for value in each[name] if value != EVERY_VALUE}
        self._parts = [Part(), *map(Part, named)]
        self._numbers = {part.slice: number for number, part in enumerate(self._parts)}
        # How many are alike in the columns of `_CONVERSATIONS`. A lone case needs no row.
        self._conversations: Counter[tuple[int, float, int, int, int, int, int]] = Counter()
        self._database = scratch_database(_TURNS)

    def close(self) -> None:
        self._database.close()

    def add(self, cases: Sequence[Decision | Case]) -> None:
        rows = []
        for case in cases:
            decision = case if isinstance(case, Decision) else None
            numbers = [0, *map(self._number, self._slices_of(case))] if self._each else [0]
            for number in numbers:
                counts = self._parts[number].counts
                counts[decision.disposition if decision else "pending"].add(1, case.probability)
            rate = self._rate_if_drawn(case)
            if rate is None or case.received_at < self._bound_since:
                continue
            turn = self._turn(decision)
            if case.conversation_id is None:
                self._conversations.update((number, rate, 1, *turn) for number in numbers)
            else:
                rows += ((case.conversation_id, number, rate, *turn) for number in numbers)
        self._database.executemany("INSERT INTO turns VALUES (?, ?, ?, ?, ?, ?, ?)", rows)

    def parts(self) -> list[Part]:
        """Call it once, at the end."""
        self._conversations.update(self._database.execute(_CONVERSATIONS))
        for (number, rate, turns, passes, *audit), count in self._conversations.items():
            stratum = self._parts[number].strata.setdefault(rate, Stratum(rate))
            stratum.add(passes, turns, count)
            if audit[0]:
                stratum.audit.add(Audited(turns, *audit), count)
        whole, *sliced = self._parts
        # A name that no case has is more likely mistyped than clear.
        unmet = self._each.keys() - {part.slice[0] for part in sliced if part.slice}
        sliced += (Part((name, EVERY_VALUE)) for name in unmet)
        return [whole, *sorted(sliced, key=lambda part: part.slice or ())]

    def _turn(self, decision: Decision | None) -> tuple[int, int, int, int]:
        """Whether it passes, was drawn for the audit, was confirmed and was refuted."""
        if decision is None or not is_measured_pass(decision):
            return 0, 0, 0, 0
        if AUDIT not in decision.routes:
            return 1, 0, 0, 0
        answer = answer_on_pass(self._labels.get(decision.case_key, ()), self._judges)
        return 1, 1, int(answer == "confirmed"), int(answer == "refuted")

    def _slices_of(self, case: Decision | Case) -> Iterator[Slice]:
        for name, values in self._each.items():
            value = case.slices.get(name)
            if value is not None and (EVERY_VALUE in values or value in values):
                yield name, value

    def _number(self, one: Slice) -> int:
        if one not in self._numbers:
            if len(self._parts) > _PARTS_MAX:
                raise UserError(
                    f'With "{one[0]}", more than {_PARTS_MAX:,} slices would each have to clear '
                    "the gate. List the values that matter in the policy's gate.slices."
                )
            self._numbers[one] = len(self._parts)
            self._parts.append(Part(one))
        return self._numbers[one]

    def _rate_if_drawn(self, case: Decision | Case) -> float | None:
        """The rate of its stratum, if it belongs to that stratum's random sample.

        Screening keeps every veto, whatever its draw. The bound takes one only if the draw would
        have kept it, so that it weighs what its neighbours do.
        """
        if case.probability < 1:
            return case.probability
        rate = rate_for(self._deployments.sampling_at(case.received_at), case.slices)
        if rate == 1:
            return 1.0
        # Ids can be masked alike, and any draw of the same chance will do for a lone case.
        key = case.conversation_id or case.case_key
        drawn = Case(id=key, case_key=key, item={}, sample={}, received_at=case.received_at)
        return rate if is_sampled(drawn, rate) else None


def is_measured_pass(decision: Decision) -> bool:
    """An optional grader's error lets a case pass, but shows nothing in its favour."""
    return decision.disposition == "pass" and (
        not decision.missing
        or decision.override is not None
        or all(grade.severity == "info" for grade in decision.grades if grade.status == "error")
    )
