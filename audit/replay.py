"""Proves the logged decisions by folding `grades` again. It calls no judge and writes nothing.

Memory holds the open cases and the differences; all that grows with history is on disk.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal

from ..policy.logged import LoggedPolicies, logged_policies
from ..policy.resolver import Resolver
from ..reporting.document import Condition, Document, TextTable
from ..reporting.wording import counted
from ..schemas import times
from ..schemas.records import Decision, Disposition, Plan
from ..schemas.times import Timestamp
from ..schemas.topics import Topic
from ..streams.decided import RENEWED_AFTER_S
from ..streams.kafka.cluster import partition_of
from ..streams.log import Log, case_partitions, first_from, records_of, role_positions
from .replayed import ReplayedDecisions
from .scope import EVERYTHING, Scope
from .scratch import DiskSet

Kind = Literal["differs", "absent", "no_cause", "policy_altered", "policy_absent"]

_NEEDED = (Topic.GRADES, Topic.DISPOSITIONS, Topic.POLICIES)
# Workers write side by side, each by its own clock, so a partition is only roughly in time order.
_DISORDER_S = 60
_PROBLEMS = {
    "differs": "its grades give another {fields}",
    "absent": "its grades give a decision that the log lacks",
    "no_cause": "no logged grades give this decision",
    "policy_altered": "its logged policy does not have its digest",
    "policy_absent": "its policy is not in the log",
}


@dataclass(frozen=True, slots=True)
class Difference:
    case_id: str
    # What the log has, and what the replay gives. None is no decision.
    was: Disposition | None
    now: Disposition | None
    kind: Kind
    fields: list[str]
    case_key: str
    revision: int
    partition: int

    def as_row(self) -> list[str]:
        problem = _PROBLEMS[self.kind].format(fields=", ".join(self.fields))
        return [self.case_id, str(self.revision), self.was or "-", self.now or "-", problem]


@dataclass
class Replay:
    checked: int = 0
    differences: list[Difference] = field(default_factory=list)
    # Cases that are still open, and decisions that the resolver has yet to reach.
    pending: int = 0
    # Decisions that cannot be checked, and how many records retention has taken from each topic.
    out_of_reach: int = 0
    removed: dict[str, int] = field(default_factory=dict)

    def as_document(self) -> Document:
        checked = f"Checked {counted(self.checked, 'decision')}"
        document = Document("replay", f"{checked}: the log gives the same again.")
        if self.differences:
            document.headline = f"{checked}: {counted(len(self.differences), 'difference')}."
            headers = ["Case", ">Revision", "Logged", "Replayed", "Problem"]
            document.tables.append(TextTable("", headers, [d.as_row() for d in self.differences]))
            document.checks.append(Condition("replay", "fail", "the log disagrees with itself"))
        elif not self.checked:
            document.headline = "There is no decision to check."
        if self.pending:
            document.notes.append(f"{counted(self.pending, 'case')} still to be decided.")
        if self.removed:
            gone = ", ".join(f"{counted(n, 'record')} of {t}" for t, n in self.removed.items())
            document.notes.append(f"Retention has removed {gone}.")
        if self.out_of_reach:
            unchecked = counted(self.out_of_reach, "more decision")
            document.notes.append(f"That puts {unchecked} out of reach.")
        if self.out_of_reach and not self.checked:
            document.checks.append(Condition("replay", "incomplete", "nothing was checked"))
        return document


async def replay(
    log: Log, scope: Scope = EVERYTHING, progress: Callable[[int], None] = lambda _: None
) -> Replay:
    """Safe beside running workers. `progress` is told how many records have been read."""
    # Read in this order, every settled grade has its decision, and every decision its grades.
    if log.host == "store":
        settled = await log.ends(Topic.GRADES)
    else:  # The resolver's offsets reveal a missing decision even if it was the last.
        (settled,) = await role_positions(log, "resolver")
    ends = await log.ends(Topic.DISPOSITIONS)
    starts = {topic: await log.starts(topic) for topic in _NEEDED}
    result = Replay(removed={t: n for t in _NEEDED if (n := sum(starts[t].values()))})
    read = 0

    def count(records: int) -> None:
        nonlocal read
        progress(read := read + records)

    partitions = await case_partitions(log) if log.host == "kafka" else None
    every = ends if partitions is None else range(partitions)
    for partition in sorted(every if scope.partitions is None else scope.partitions):
        own = [partition] if log.host == "store" else None
        check = _PartitionReplay(
            log=log,
            partition=partition,
            scope=scope,
            policies=logged_policies(await records_of(log, Topic.POLICIES, partitions=own)),
            result=result,
            partitions=partitions,
            grades_start=starts[Topic.GRADES].get(partition, 0),
            settled=settled.get(partition, 0),
            decisions=range(starts[Topic.DISPOSITIONS].get(partition, 0), ends[partition]),
        )
        await check.fold(count)
        await check.compare(count)
    return result


@dataclass
class _PartitionReplay:
    log: Log
    partition: int
    scope: Scope
    policies: LoggedPolicies
    result: Replay
    # On Kafka, how many partitions the cases are spread over.
    partitions: int | None
    grades_start: int
    # Every record of `grades` before this offset has been resolved, so its decision must be logged.
    settled: int
    # The offsets that `dispositions` held as the replay began.
    decisions: range
    replayed: ReplayedDecisions = field(default_factory=ReplayedDecisions)
    open_keys: set[str] = field(default_factory=set)
    # Retention took part of these cases' history, so their replayed decisions prove nothing.
    lost_keys: DiskSet = field(default_factory=DiskSet)
    repeated_keys: DiskSet = field(default_factory=DiskSet)
    # The arrivals of cases that have a logged revision 1. They are read only if a case repeats.
    first_arrivals: DiskSet | None = None

    async def fold(self, count: Callable[[int], None]) -> None:
        known = self.policies.by_digest
        resolver = Resolver(known)
        async for entries in self.log.read(
            Topic.GRADES, partitions=[self.partition], containing=self.scope.only_key
        ):
            records = [
                (offset, record)
                for _, offset, record in entries
                if self.scope.has_case(record.case_key)
                and self._is_in_place(record.case_key)
                and (not isinstance(record, Plan) or record.policy.digest in known)
            ]
            decided = self.replayed.last_decisions({record.case_key for _, record in records})
            made = []
            for offset, record in records:
                last = isinstance(record, Plan) and decided.get(record.case_key)
                if last and await self._starts_again(record, last):
                    del decided[record.case_key]
                made += resolver.fold([(offset, record)], decided).decisions
            self.replayed.add(made)
            count(len(entries))
        self.open_keys = {
            key
            for key, case in resolver.open.items()
            if self.scope.until is None or case.about.received_at < self.scope.until
        }

    async def _starts_again(self, plan: Plan, last: Decision) -> bool:
        """Whether the resolver took this repeat for a new case, since `last` had expired."""
        if self.log.host != "kafka" or plan.received_at <= last.received_at:
            return False
        self.repeated_keys.add(plan.case_key)
        if self.first_arrivals is None:
            self.first_arrivals = DiskSet()
            async for entries in self.log.read(Topic.DISPOSITIONS, partitions=[self.partition]):
                for first in (entry.record for entry in entries if entry.record.revision == 1):
                    self.first_arrivals.add(first.case_key + first.received_at)
        return plan.case_key + plan.received_at in self.first_arrivals

    async def compare(self, count: Callable[[int], None]) -> None:
        horizon, settled, result = await self._horizon(), self.settled, self.result
        first_kept: int | None = None
        async for entries in self.log.read(Topic.DISPOSITIONS, partitions=[self.partition]):
            entries = [entry for entry in entries if entry.offset < self.decisions.stop]
            own = [e.record for e in entries if self.scope.has_case(e.record.case_key)]
            made = self.replayed.caused_by(logged.grades_offset for logged in own)
            for _, _, logged in entries:
                # A decision that was written again for a repeat is out of its order.
                is_caused = first_kept is None and logged.grades_offset in made
                if is_caused and logged.case_key not in self.repeated_keys:
                    first_kept = logged.grades_offset
                in_scope = self.scope.has_case(logged.case_key)
                if not in_scope or self._compare(logged, made.get(logged.grades_offset), horizon):
                    settled = max(settled, logged.grades_offset)
            count(len(entries))
        for made in filter(self.scope.has, self.replayed.not_logged()):
            if made.case_key in self.lost_keys:
                continue
            is_early = first_kept is None or made.grades_offset < first_kept
            # Its plan may be a repeat, which the resolver passed over for a decision now gone.
            may_repeat = horizon and made.decided_at <= times.after(horizon, RENEWED_AFTER_S)
            if made.grades_offset >= settled:
                result.pending += 1
            elif self.decisions.start and (is_early or may_repeat):
                result.out_of_reach += 1
            else:
                self._report("absent", None, made)
        result.pending += sum(key not in self.lost_keys for key in self.open_keys)

    def _is_in_place(self, case_key: str) -> bool:
        """The resolver makes a dead letter of a record in another partition than its case's."""
        return not self.partitions or partition_of(case_key, self.partitions) == self.partition

    def _compare(self, logged: Decision, made: Decision | None, horizon: Timestamp) -> bool:
        """Record any difference. Return whether the logged decision has a cause in `grades`."""
        made = made if made and made.case_key == logged.case_key else None
        if made != logged and self._is_out_of_reach(logged, made, horizon):
            self.lost_keys.add(logged.case_key)
            is_new = self.replayed.mark_logged(logged.grades_offset)
            self.result.out_of_reach += is_new and self.scope.has(logged)
            return True
        is_new = made is None or self.replayed.mark_logged(logged.grades_offset)
        if self.scope.has(logged) or (made and self.scope.has(made)):
            self.result.checked += is_new
            if made != logged:
                self._report("differs" if made else self._why_not_made(logged), logged, made)
        return made is not None

    def _is_out_of_reach(self, logged: Decision, made: Decision | None, horizon: Timestamp) -> bool:
        """Whether retention explains that this decision was not made again."""
        if logged.case_key in self.lost_keys:
            return True
        if Topic.POLICIES in self.result.removed and self._why_not_made(logged) == "policy_absent":
            return True
        if not self.grades_start:
            return False
        if made and (made.received_at, made.supersedes) == (logged.received_at, logged.supersedes):
            return False
        if logged.grades_offset < self.grades_start:
            return True
        may_have_begun_earlier = logged.received_at <= horizon or logged.revision > 1
        return may_have_begun_earlier and not self.replayed.is_any_logged(logged.case_key)

    def _why_not_made(self, logged: Decision) -> Kind:
        if logged.policy.digest in self.policies.altered:
            return "policy_altered"
        return "no_cause" if logged.policy.digest in self.policies.by_digest else "policy_absent"

    async def _horizon(self) -> Timestamp:
        """A case that was received before this may have lost its first records."""
        start = self.grades_start
        first = await first_from(self.log, Topic.GRADES, self.partition, start) if start else None
        return times.after(first.record.at, _DISORDER_S) if first else ""

    def _report(self, kind: Kind, logged: Decision | None, made: Decision | None) -> None:
        about = logged or made
        assert about
        names = Decision.__struct_fields__ if logged and made else ()
        fields = [name for name in names if getattr(made, name) != getattr(logged, name)]
        was, now = logged and logged.disposition, made and made.disposition
        place = about.case_key, about.revision, self.partition
        self.result.differences.append(Difference(about.case_id, was, now, kind, fields, *place))
