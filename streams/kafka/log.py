"""The topics as a `Log`. Reading joins no group and commits nothing, and hides erased text."""

import asyncio
import time
from collections import Counter
from collections.abc import (
    AsyncGenerator,
    AsyncIterator,
    Collection,
    Iterable,
    Mapping,
    Sequence,
)
from contextlib import AbstractAsyncContextManager, aclosing, asynccontextmanager
from typing import Any

from aiokafka import AIOKafkaConsumer, TopicPartition, errors

from ...schemas import codec
from ...schemas.alerts import Alert
from ...schemas.erasures import Erased
from ...schemas.errors import Unreadable, UserError
from ...schemas.records import Case, Decision, GradesRecord, Override, Record
from ...schemas.times import Timestamp, epoch_ms
from ...schemas.topics import WITH_TEXT, Topic
from ..batching import batched
from ..log import Entry, Host, LastDecisions, Log
from .assignments import KafkaRecord, position_of
from .cluster import Cluster, from_newer_release
from .consumers import consumer_of
from .fetching import fetch
from .lag import commits_of, lag_by_role, outputs_not_taken_in
from .losses import unlogged_losses
from .offset_reader import OffsetReader
from .publisher import Publisher
from .sending import send_records
from .topics import Layout, admin_client

Assigned = tuple[AIOKafkaConsumer, list[TopicPartition]]

_WAIT_MS = 200
# A write, or a read that should end, gives up if the broker is silent for so long.
_SILENCE_S = 30
_SUBMITTED_AT_ONCE = 1000
# A reader that goes on running learns of an erasure within this time.
_ERASURES_S = 1
_FROM_CLIENTS = (Topic.OUTPUTS, Topic.OVERRIDES)


class KafkaLog(Log):
    host: Host = "kafka"
    is_archive = False
    is_live = True

    def __init__(self, cluster: Cluster, layout: Layout) -> None:
        self.cluster = cluster
        self.layout = layout
        # These two connect on first use, and then need `aclose`.
        self.publisher = Publisher(cluster, layout, _SILENCE_S)
        self._offset_reader = OffsetReader(cluster, layout)
        self._erased = Erased()
        self._erasures_end = 0
        self._erased_until = 0.0

    async def aclose(self) -> None:
        await self.publisher.aclose()
        await self._offset_reader.close()

    def across_runs(self) -> "KafkaLog":
        return self

    def is_finished(self) -> bool:
        return False

    async def identity(self) -> str:
        async with admin_client(self.cluster) as admin:
            return f"{(await admin.describe_cluster())['cluster_id']}/{self.cluster.prefix}"

    async def client_ids(self, role: str) -> set[str]:
        """Those of the workers that are in this role's group now."""
        async with admin_client(self.cluster) as admin:
            found: Any = await admin.describe_consumer_groups([f"{self.cluster.prefix}.{role}"])
        return {client_id for group in found[0].groups for _, client_id, *_ in group[5]}

    async def starts(self, topic: Topic) -> dict[int, int]:
        async with self._consumer(topic, None) as (consumer, assigned):
            firsts = await consumer.beginning_offsets(assigned) if assigned else {}
            return {tp.partition: first for tp, first in firsts.items()}

    async def ends(self, topic: Topic) -> dict[int, int]:
        async with self._consumer(topic, None) as (consumer, assigned):
            ends = await consumer.end_offsets(assigned) if assigned else {}
            return {tp.partition: end for tp, end in ends.items()}

    async def extents(self, topics: Collection[Topic]) -> dict[Topic, dict[int, range]]:
        """Over one connection, since a console asks every second."""
        places = {
            TopicPartition(self.cluster.name(topic), number): topic
            for topic in topics
            for number in range(self.layout.get(topic, 0))
        }
        found: dict[Topic, dict[int, range]] = {topic: {} for topic in topics}
        async with self._assigned_to(f"{self.cluster.prefix}.*", ()) as (consumer, _):
            consumer.assign(list(places))
            starts = await consumer.beginning_offsets(list(places))
            for place, end in (await consumer.end_offsets(list(places))).items():
                found[places[place]][place.partition] = range(starts[place], end)
        if logged := found.get(Topic.ERASURES):
            # A cache that is filled again because of an erasure must not be given its text.
            is_known = logged[0].stop == self._erasures_end
            self._erased_until = time.monotonic() + _ERASURES_S if is_known else 0
        return found

    async def erased(self) -> Erased:
        if Topic.ERASURES in self.layout and time.monotonic() >= self._erased_until:
            async for entries in self.read(Topic.ERASURES, start={0: self._erasures_end}):
                for _, offset, erasure in entries:
                    self._erased.add(erasure)
                    self._erasures_end = max(self._erasures_end, offset + 1)
            self._erased_until = time.monotonic() + _ERASURES_S
        return self._erased

    async def _without_erased(self, topic: Topic, entries: list[Entry]) -> list[Entry]:
        if entries and topic in WITH_TEXT and (erased := await self.erased()):
            return [Entry(n, offset, erased.applied_to(record)) for n, offset, record in entries]
        return entries

    async def offsets_at(self, topic: Topic, moment: Timestamp) -> dict[int, int]:
        """For each partition, the first offset written since then; or else its end."""
        moment_ms = epoch_ms(moment)
        async with self._consumer(topic, None) as (consumer, assigned):
            ends = await consumer.end_offsets(assigned)
            found = await consumer.offsets_for_times(dict.fromkeys(assigned, moment_ms))
        return {tp.partition: at.offset if (at := found[tp]) else ends[tp] for tp in assigned}

    async def offset_at(self, topic: Topic, partition: int, time_ms: int) -> int:
        """The first offset that was written at or after this time, or else the end."""
        async with self._assigned_to(self.cluster.name(topic), [partition]) as (consumer, (tp,)):
            end = (await consumer.end_offsets([tp]))[tp]
            first = (await consumer.offsets_for_times({tp: max(time_ms, 0)}))[tp]
            return first.offset if first else end

    async def timestamp_at(self, name: str, partition: int, offset: int) -> int | None:
        """Kafka's timestamp of this very record of any topic, if the record is there."""
        async with self._assigned_to(name, [partition]) as (consumer, (tp,)):
            firsts, ends = await consumer.beginning_offsets([tp]), await consumer.end_offsets([tp])
            if not firsts[tp] <= offset < ends[tp]:
                return None
            consumer.seek(tp, offset)
            record = await asyncio.wait_for(consumer.getone(), _SILENCE_S)
            return record.timestamp if record.offset == offset else None

    async def read(
        self,
        topic: Topic,
        *,
        partitions: Collection[int] | None = None,
        start: Mapping[int, int] | None = None,
        containing: str | None = None,
        follow: bool = False,
    ) -> AsyncGenerator[list[Entry]]:
        needle = (containing or "").encode()
        async with aclosing(self.read_raw(topic, partitions, start, follow)) as batches:
            async for batch in batches:
                entries = []
                for raw in batch:
                    try:
                        if needle in raw.value:
                            record = codec.decode_from(topic, raw.value)
                            entries.append(Entry(raw.partition, raw.offset, record))
                    except Unreadable as problem:
                        # Anything else is a dead letter of the role that consumes the topic.
                        if problem.cause == "unknown_schema" and topic not in _FROM_CLIENTS:
                            raise from_newer_release(position_of(raw)) from None
                if entries or not batch:
                    yield await self._without_erased(topic, entries)

    async def read_raw(
        self,
        topic: Topic,
        partitions: Collection[int] | None = None,
        start: Mapping[int, int] | None = None,
        follow: bool = False,
    ) -> AsyncGenerator[list[KafkaRecord]]:
        async with self._consumer(topic, partitions) as (consumer, assigned):
            if not assigned:
                return
            firsts = await consumer.beginning_offsets(assigned)
            ends = await consumer.end_offsets(assigned)
            unread = set()
            for tp in assigned:
                offset = max(firsts[tp], (start or {}).get(tp.partition, 0))
                consumer.seek(tp, min(offset, ends[tp]))
                if follow or offset < ends[tp]:
                    unread.add(tp)
            silent_ms = 0
            while unread:
                fetched = await fetch(consumer, unread, _WAIT_MS)
                batch = [
                    record
                    for tp, records in fetched.items()
                    for record in records
                    if follow or record.offset < ends[tp]
                ]
                if not follow:
                    unread = {tp for tp in unread if await consumer.position(tp) < ends[tp]}
                    silent_ms = 0 if fetched else silent_ms + _WAIT_MS
                    if silent_ms > _SILENCE_S * 1000:
                        raise TimeoutError
                if batch or follow:
                    yield batch

    async def record_at(self, topic: Topic, partition: int, offset: int) -> Any:
        record = await self._offset_reader.record_at(topic, partition, offset)
        return (await self.erased()).applied_to(record)

    async def append(self, topic: Topic, records: Sequence[Record], run: int | None = None) -> None:
        await self.publisher.publish(topic, records)

    async def revise(self, records: Sequence[GradesRecord], last: LastDecisions) -> list[Decision]:
        # An override goes through intake like any client's, so people need no right to `grades`.
        await self.append(Topic.OVERRIDES, [r for r in records if isinstance(r, Override)])
        await self.append(Topic.GRADES, [r for r in records if not isinstance(r, Override)])
        return []

    async def submit(self, cases: Iterable[Case], contract: object) -> Counter[str]:
        for some in batched(cases, _SUBMITTED_AT_ONCE):
            await send_records(self.publisher, some)
        return Counter()

    async def lag(self) -> dict[str, int]:
        return await lag_by_role(self)

    async def commits(self, role: str) -> dict[int, int]:
        return await commits_of(self, role)

    async def unread_outputs(self, until: Timestamp | None) -> int:
        return await outputs_not_taken_in(self, until)

    async def unlogged_losses(self) -> list[Alert]:
        return await unlogged_losses(self)

    def _consumer(
        self, topic: Topic, partitions: Collection[int] | None
    ) -> AbstractAsyncContextManager[Assigned]:
        numbers = range(self.layout.get(topic, 0)) if partitions is None else partitions
        return self._assigned_to(self.cluster.name(topic), numbers)

    @asynccontextmanager
    async def _assigned_to(self, name: str, numbers: Collection[int]) -> AsyncIterator[Assigned]:
        assigned = [TopicPartition(name, number) for number in numbers]
        try:
            async with consumer_of(
                self.cluster,
                auto_offset_reset="earliest",
                fetch_max_wait_ms=_WAIT_MS,
                max_partition_fetch_bytes=256 * 1024,
                request_timeout_ms=_SILENCE_S * 1000,
            ) as consumer:
                if assigned:
                    consumer.assign(assigned)
                yield consumer, assigned
        except errors.TopicAuthorizationFailedError:
            raise UserError(
                f"Kafka does not let this login read {name}. Grant that right."
            ) from None
        except (errors.KafkaError, TimeoutError):
            raise self.cluster.unreachable() from None
