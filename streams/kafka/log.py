"""The topics as a `Log`. Reading joins no group and commits nothing."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Collection, Mapping
from contextlib import aclosing, asynccontextmanager, suppress
from datetime import datetime

from aiokafka import AIOKafkaConsumer, TopicPartition, errors

from ...schemas import codec
from ...schemas.errors import Unreadable, UserError
from ...schemas.times import Timestamp
from ...schemas.topics import RECORDS, Topic
from ..log import Entry
from .cluster import Cluster
from .lanes import KafkaRecord
from .topics import Layout

_READ_RECORDS = 1000
_WAIT_MS = 200
# A read that should end gives up if the broker is silent for so long.
_SILENCE_S = 30


class BrokerAway(UserError):
    """A command reports it; a worker waits and reads again."""


class KafkaLog:
    def __init__(self, cluster: Cluster, layout: Layout) -> None:
        self.cluster = cluster
        self.layout = layout

    async def ends(self, topic: Topic) -> dict[int, int]:
        async with self._consumer(topic, None) as (consumer, assigned):
            return {tp.partition: end for tp, end in (await consumer.end_offsets(assigned)).items()}

    async def offsets_at(self, topic: Topic, moment: Timestamp) -> dict[int, int]:
        """For each partition, the first offset written since then; or else its end."""
        moment_ms = int(datetime.fromisoformat(moment).timestamp() * 1000)
        async with self._consumer(topic, None) as (consumer, assigned):
            ends = await consumer.end_offsets(assigned)
            found = await consumer.offsets_for_times(dict.fromkeys(assigned, moment_ms))
        return {tp.partition: at.offset if (at := found[tp]) else ends[tp] for tp in assigned}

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
                    # What cannot be read is a dead letter of the role that consumes the topic.
                    with suppress(Unreadable):
                        value = raw.value or b""
                        if (
                            needle in value
                            and type(record := codec.decode(value)) in RECORDS[topic]
                        ):
                            entries.append(Entry(raw.partition, raw.offset, record))
                if entries or not batch:
                    yield entries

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
                fetched = await consumer.getmany(
                    *unread, timeout_ms=_WAIT_MS, max_records=_READ_RECORDS
                )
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

    @asynccontextmanager
    async def _consumer(
        self, topic: Topic, partitions: Collection[int] | None
    ) -> AsyncIterator[tuple[AIOKafkaConsumer, list[TopicPartition]]]:
        name = self.cluster.name(topic)
        numbers = range(self.layout.get(topic, 0)) if partitions is None else partitions
        assigned = [TopicPartition(name, number) for number in numbers]
        consumer = AIOKafkaConsumer(
            **self.cluster.client_settings,
            auto_offset_reset="earliest",
            enable_auto_commit=False,
            fetch_max_wait_ms=_WAIT_MS,
            max_partition_fetch_bytes=256 * 1024,
            request_timeout_ms=_SILENCE_S * 1000,
        )
        try:
            await consumer.start()
            if assigned:
                consumer.assign(assigned)
            yield consumer, assigned
        except errors.TopicAuthorizationFailedError:
            raise UserError(
                f"Kafka does not let this login read {name}. Grant that right."
            ) from None
        except (errors.KafkaError, TimeoutError):
            raise BrokerAway(str(self.cluster.unreachable())) from None
        finally:
            await _stop(consumer)


async def _stop(consumer: AIOKafkaConsumer) -> None:
    # A task of its own, because stopping can end in a cancellation that is not the caller's.
    await asyncio.wait([asyncio.ensure_future(consumer.stop())])
