"""Puts records on Kafka, and returns only when the broker has them."""

import asyncio
import logging
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from itertools import islice
from typing import Any, NamedTuple, Self

from aiokafka import AIOKafkaProducer, errors

from ...schemas import codec
from ...schemas.errors import UserError
from ...schemas.positions import Position
from ...schemas.records import Record
from ...schemas.spans import TraceRecord
from ...schemas.topics import Topic
from .cluster import MESSAGE_BYTES_MAX, Cluster, partition_of
from .topics import Layout

log = logging.getLogger(__name__)

_BATCH_BYTES = 512 * 1024
_CLOSE_TIMEOUT_S = 1
_LIMIT_CURE = f"Set the topic's max.message.bytes to {MESSAGE_BYTES_MAX}."
# The refusals that waiting does not mend.
_CURES: dict[type, str] = {
    errors.TopicAuthorizationFailedError: "Grant this login the right to write to it.",
    errors.ClusterAuthorizationFailedError: (
        "Grant this login the right to write to it and, before Kafka 2.8, IdempotentWrite."
    ),
    errors.MessageSizeTooLargeError: _LIMIT_CURE,
    errors.RecordListTooLargeError: _LIMIT_CURE,
    errors.InvalidTimestampError: "Set this machine's clock right.",
}


class ProducerRecord(NamedTuple):
    # The case's key, where there is one. It chooses the partition.
    key: str | None
    value: bytes


class Publisher:
    """With no `patience_s` it waits out an outage, however long. A retry can repeat records."""

    def __init__(self, cluster: Cluster, layout: Layout, patience_s: float | None = None) -> None:
        self.cluster = cluster
        self.layout = layout
        self._patience_s = patience_s
        self._producer: AIOKafkaProducer | None = None
        self._starting = asyncio.Lock()
        # aiokafka does not serve those who wait on one partition in order.
        self._turns: dict[tuple[Topic, int], asyncio.Lock] = defaultdict(asyncio.Lock)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    async def aclose(self) -> None:
        await self._discard(self._producer)

    async def publish(self, topic: Topic, records: Sequence[Record]) -> dict[int, int]:
        """Returns, for each partition written to, the offset after the last of these records."""
        messages = [ProducerRecord(_key_of(record), codec.encode(record)) for record in records]
        return await self.send(topic, messages)

    async def send(self, topic: Topic, messages: Sequence[ProducerRecord]) -> dict[int, int]:
        by_partition: dict[int, list[ProducerRecord]] = defaultdict(list)
        partitions = self.layout[topic]
        for message in messages:
            by_partition[partition_of(message.key, partitions) if message.key else 0].append(
                message
            )
        if not by_partition:
            return {}
        sends = [asyncio.ensure_future(self._send(topic, *part)) for part in by_partition.items()]
        try:
            async with asyncio.timeout(self._patience_s):
                return dict(zip(by_partition, await asyncio.gather(*sends), strict=True))
        except TimeoutError:
            raise self.cluster.unreachable() from None
        finally:
            for send in sends:
                send.cancel()

    async def _send(self, topic: Topic, partition: int, messages: list[ProducerRecord]) -> int:
        async with self._turns[topic, partition]:
            # One batch at a time, so that one that fails is never overtaken by the next.
            sent = end = 0
            while sent < len(messages):
                count, end = await self._deliver(topic, partition, messages, sent)
                sent += count
            return end

    async def _deliver(
        self, topic: Topic, partition: int, messages: list[ProducerRecord], start: int
    ) -> tuple[int, int]:
        """Delivers as many as fill a batch. Returns their count, and the offset after them."""
        name, warned = self.cluster.name(topic), False
        while True:
            producer = None
            try:
                producer = await self._started()
                batch = producer.create_batch()
                # An empty batch takes a record of any size.
                for key, value in islice(messages, start, None):
                    key_bytes = key.encode() if key else None
                    if batch.append(key=key_bytes, value=value, timestamp=None) is None:
                        break
                written = await (await producer.send_batch(batch, name, partition=partition))
                return batch.record_count(), written.offset + batch.record_count()
            except (errors.KafkaError, OSError) as error:
                cause = type(error).__name__
                if cure := _CURES.get(type(error)):
                    raise UserError(f"Kafka refused records for {name} ({cause}). {cure}") from None
                if not warned and not isinstance(error, errors.ProducerClosed):
                    log.warning("Kafka is not taking records for %s (%s); waiting.", name, cause)
                    warned = True
                # After a failure its sequence numbers are in doubt, so the producer is replaced.
                await self._discard(producer)
                await asyncio.sleep(1)

    async def _started(self) -> AIOKafkaProducer:
        async with self._starting:
            if self._producer is None:
                producer = AIOKafkaProducer(
                    **self.cluster.client_settings,
                    enable_idempotence=True,
                    compression_type="zstd",
                    max_batch_size=_BATCH_BYTES,
                    max_request_size=MESSAGE_BYTES_MAX,
                )
                try:
                    await producer.start()
                except BaseException:
                    await self._discard(producer)
                    raise
                self._producer = producer
            return self._producer

    async def _discard(self, producer: AIOKafkaProducer | None) -> None:
        if producer is self._producer:
            self._producer = None
        if producer is not None and not producer._closed:
            # `stop()` would wait for undelivered batches for as long as the broker is away.
            producer._closed = True
            with suppress(TimeoutError):
                await asyncio.wait_for(producer._sender.close(), _CLOSE_TIMEOUT_S)
            _fail_undelivered(producer._message_accumulator)
            await producer.client.close()


def _fail_undelivered(accumulator: Any) -> None:
    """`fail_all` alone logs tracebacks: for a batch that waits for a retry, whose callback
    expects it among the pending, and for each failure that nobody is left to take."""
    queued = (batch for batches in accumulator._batches.values() for batch in batches)
    accumulator._pending_batches.update(queued)
    accumulator.fail_all(errors.ProducerClosed())
    for batch in accumulator._pending_batches:
        for future in (batch.future, batch._drain_waiter):
            if not future.cancelled():
                future.exception()


def _key_of(record: Record) -> str | None:
    if isinstance(record, Position | TraceRecord):
        return record.key
    return getattr(record, "case_key", None)
