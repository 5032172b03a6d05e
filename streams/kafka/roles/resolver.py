"""The `resolver` role: folds `grades` into `dispositions` and `reviews`, and keeps the time."""

import asyncio
from collections.abc import Collection, Sequence
from contextlib import aclosing, suppress
from dataclasses import dataclass, field
from functools import partial

import msgspec

from ....policy.decisions import GRADES_BYTES_MAX
from ....policy.policy import Policy
from ....policy.resolver import Resolved, Resolver
from ....schemas import codec, times
from ....schemas.cases import dead_letter
from ....schemas.errors import Unreadable
from ....schemas.records import DeadLetter, Decision, Expiry, GradesRecord, Plan, Timeout
from ....schemas.topics import Topic
from ...decided import DecidedIndex, IndexedTo, fingerprint, to_renew
from ...log import records_of
from ..assignments import Assignment, KafkaRecord, RecordBatch
from ..cluster import from_newer_release, once_reachable, partition_of
from ..publisher import ProducerRecord
from .base import Context, Options, Role

# The largest plan: its grades, and then its excerpt and metadata.
_RECORD_BYTES_MAX = GRADES_BYTES_MAX + 1024 * 1024
_RETENTION_POLL_S = 5


@dataclass
class _PartitionState:
    resolver: Resolver
    # The timeouts and expiries that are written but not yet folded, so each is written once.
    announced: set[tuple[str, int | str]] = field(default_factory=set)


class ResolverRole(Role):
    name = "resolver"
    topics = (Topic.GRADES,)

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._policies: dict[str, Policy] = {}
        self._index = DecidedIndex(context.options.folder / "resolver", context.log.cluster.prefix)

    @classmethod
    def check_options(cls, options: Options) -> None:
        """A resolver reads its policies from the log, and needs no file."""

    def require_usable(self, record: GradesRecord, raw: KafkaRecord) -> None:
        if raw.partition != partition_of(record.case_key, self.context.log.layout[Topic.GRADES]):
            raise Unreadable("wrong_partition", "it is not in the partition of its case")
        if len(raw.value) > _RECORD_BYTES_MAX:
            raise Unreadable("past_limit", "it is larger than the limit of 5 MiB for grades")

    def open_cases(self, assignments: Collection[Assignment]) -> int:
        return sum(
            len(assignment.state.resolver.open) for assignment in assignments if assignment.state
        )

    async def start(self) -> None:
        self.context.spawn(self._follow_erasures())
        self.context.spawn(self._follow_retention())

    async def _follow_retention(self) -> None:
        while True:
            await asyncio.sleep(_RETENTION_POLL_S)
            await self._note_starts()

    async def _note_starts(self) -> None:
        starts = partial(self.context.log.starts, Topic.DISPOSITIONS)
        self._index.starts = await once_reachable(starts)

    async def _follow_erasures(self) -> None:
        async def follow() -> None:
            async for entries in self.context.log.read(Topic.ERASURES, follow=True):
                for entry in entries:
                    self._index.erase(entry.record)

        await once_reachable(follow)

    async def handle(self, batches: list[RecordBatch]) -> None:
        with self._index.deleted_if_damaged():
            await self._resolve(batches)

    async def tick(self, assignments: Collection[Assignment]) -> None:
        with self._index.deleted_if_damaged():
            await self._announce_due(assignments)
            self._index.prune()

    async def stop(self) -> None:
        self._index.close()

    async def publish_dead_letters(self, letters: Sequence[DeadLetter]) -> None:
        """Stop at a newer release's record: skipping it would change the decision."""
        for letter in letters:
            if letter.cause == "unknown_schema":
                raise from_newer_release(letter.position)
        await super().publish_dead_letters(letters)

    async def _resolve(self, batches: list[RecordBatch]) -> None:
        await self._restore([batch.assignment for batch in batches])
        results = {batch.assignment: await self._fold(batch) for batch in batches}
        # Reviews first: after a crash, a decision that is in the log is not made again.
        await self.publish(Topic.REVIEWS, [r for done in results.values() for r in done.reviews])
        await self.publish_dead_letters(
            [x for assignment, done in results.items() for x in self._refusals(assignment, done)]
        )
        decisions = [decision for done in results.values() for decision in done.decisions]
        avro = {decision.id: codec.encode(decision) for decision in decisions}
        messages = [ProducerRecord(decision.case_key, avro[decision.id]) for decision in decisions]
        ends = await self.context.publisher.send(Topic.DISPOSITIONS, messages)
        for batch in batches:
            assignment, made = batch.assignment, results[batch.assignment].decisions
            if made:
                end = ends[assignment.partition]
                if self._index.indexed_to(assignment.partition).next_offset + len(made) == end:
                    encoded = (avro[d.id] for d in made)
                    self._index.add(
                        assignment.partition, made, encoded, range(end - len(made), end)
                    )
                else:  # A retry, or a worker that has lost the partition, has written too.
                    await self._catch_up([assignment.partition])
            assignment.commit_limit = assignment.state.resolver.oldest_open_offset()
            batch.finish()

    async def _announce_due(self, assignments: Collection[Assignment]) -> None:
        """Write due timeouts and expiries to `grades`, where they queue behind logged grades."""
        await self._restore(assignments)
        now = times.now()
        records: list[Timeout | Expiry] = []
        for assignment in assignments:
            state: _PartitionState = assignment.state
            due: dict[tuple[str, int | str], Timeout | Expiry] = {
                (key, state.resolver.open[key].opened_offset): Timeout(key, now)
                for key in state.resolver.overdue(now)
            }
            due |= {
                (e.case_key, e.override_id): e
                for e in self._index.expiries(assignment.partition, now)
            }
            records += (record for key, record in due.items() if key not in state.announced)
            state.announced = set(due)
        await self.publish(Topic.GRADES, records)

    async def _fold(self, batch: RecordBatch) -> Resolved:
        assignment = batch.assignment
        records = await self.decode(batch, Topic.GRADES)
        decided = self._index.last_decisions(assignment.partition, {r.case_key for _, r in records})
        if decided:
            # A repeat must not be passed over for a decision that nobody can read any more.
            await self._note_starts()
            decided = self._index.last_decisions(assignment.partition, decided)
        known = set(decided)
        named = [*(r for _, r in records if isinstance(r, Plan)), *decided.values()]
        if any(one.policy.digest not in self._policies for one in named):
            await self._load_policies()
            lost = {offset for offset, r in records if not self._has_policy(r, decided)}
            problem = Unreadable("unknown_policy", "its case's policy is not on the policies topic")
            await self.publish_dead_letters(
                [
                    self._letter(problem, record, assignment, offset)
                    for offset, record in records
                    if offset in lost
                ]
            )
            records = [entry for entry in records if entry[0] not in lost]
        resolver: Resolver = assignment.state.resolver
        resolved = resolver.fold(records, decided)
        self.context.counts.update({("dropped", why): n for why, n in resolver.dropped.items()})
        resolver.dropped.clear()
        self.context.counts.update(("decisions", d.disposition) for d in resolved.decisions)
        if known:
            resolved.decisions += to_renew(records, {key: decided[key] for key in known})
        return resolved

    def _has_policy(self, record: GradesRecord, decided: dict[str, Decision]) -> bool:
        about = record if isinstance(record, Plan) else decided.get(record.case_key)
        return about is None or about.policy.digest in self._policies

    def _refusals(self, assignment: Assignment, done: Resolved) -> list[DeadLetter]:
        return [
            self._letter(Unreadable(cause, message), override, assignment, offset)
            for override, offset, cause, message in done.refusals
        ]

    def _letter(
        self, problem: Unreadable, record: object, assignment: Assignment, offset: int
    ) -> DeadLetter:
        position = f"{assignment.topic_name}:{assignment.partition}:{offset}"
        return dead_letter(problem, msgspec.json.encode(record), position, self.name, times.now())

    async def _load_policies(self) -> None:
        for one in await once_reachable(partial(records_of, self.context.log, Topic.POLICIES)):
            # One that cannot be read must not stop the cases of the others.
            with suppress(KeyError, TypeError, ValueError, msgspec.ValidationError):
                if one.kind == "policy":
                    self._policies[one.digest] = Policy.from_definition(one)

    async def _restore(self, assignments: Collection[Assignment]) -> None:
        if new := [assignment for assignment in assignments if assignment.state is None]:
            await self._catch_up([assignment.partition for assignment in new])
            await self._load_policies()
            for assignment in new:
                assignment.state = _PartitionState(Resolver(self._policies))

    async def _catch_up(self, partitions: Collection[int]) -> None:
        while partitions:
            partitions = await once_reachable(partial(self._read_tails, partitions))

    async def _read_tails(self, partitions: Collection[int]) -> list[int]:
        """Index what is new. Returns the partitions whose index was of some other log.

        Each read begins one record early, to see that the index ends with that very record.
        """
        marks = {partition: self._index.indexed_to(partition) for partition in partitions}
        unproven = {partition for partition, mark in marks.items() if mark != IndexedTo()}
        start = {partition: max(0, mark.next_offset - 1) for partition, mark in marks.items()}
        reading = self.context.log.read(Topic.DISPOSITIONS, partitions=partitions, start=start)
        async with aclosing(reading):
            async for entries in reading:
                for partition in {entry.partition for entry in entries}:
                    own = [entry for entry in entries if entry.partition == partition]
                    if IndexedTo(own[0].offset + 1, fingerprint(own[0].record)) == marks[partition]:
                        unproven.discard(partition)
                    if partition not in unproven:
                        found = [entry.record for entry in own]
                        avro = map(codec.encode, found)
                        self._index.add(partition, found, avro, [entry.offset for entry in own])
        for partition in unproven:
            self._index.forget(partition)
        return list(unproven)
