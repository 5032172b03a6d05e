"""Puts records on Kafka, and returns only when the broker has them."""

import asyncio
import logging
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple, Self

from aiokafka import AIOKafkaProducer, errors
from aiokafka.producer.message_accumulator import BatchBuilder

from ...schemas import codec
from ...schemas.errors import UserError
from ...schemas.records import Record
from ...schemas.topics import Topic
from .cluster import MESSAGE_BYTES_MAX, Cluster, partition_of
from .topics import Layout

log = logging.getLogger(__name__)

_BATCH_BYTES = 512 * 1024
_REFUSALS = (
    errors.TopicAuthorizationFailedError,
    errors.ClusterAuthorizationFailedError,
    errors.MessageSizeTooLargeError,
    errors.RecordListTooLargeError,
)


class Message(NamedTuple):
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
        await self._discard(self._producer)

    async def publish(self, topic: Topic, records: Sequence[Record]) -> dict[int, int]:
        """Returns, for each partition written to, the offset after the last of these records."""
        messages = [Message(getattr(r, "case_key", None), codec.encode(r)) for r in records]
        return await self.send(topic, messages)

    async def send(self, topic: Topic, messages: Sequence[Message]) -> dict[int, int]:
        by_partition: dict[int, list[Message]] = defaultdict(list)
        partitions = self.layout[topic]
        for message in messages:
            by_partition[partition_of(message.key, partitions) if message.key else 0].append(
                message
            )
        if not by_partition:
            return {}
        try:
            async with asyncio.timeout(self._patience_s):
                return await self._deliver(topic, by_partition)
        except TimeoutError:
            raise self.cluster.unreachable() from None

    async def _deliver(self, topic: Topic, messages: Mapping[int, list[Message]]) -> dict[int, int]:
        while True:
            producer = None
            try:
                producer = await self._started()
                sends = (self._send(producer, topic, *part) for part in messages.items())
                return dict(zip(messages, await asyncio.gather(*sends), strict=True))
            except _REFUSALS as error:
                raise UserError(
                    f"Kafka refused records for {self.cluster.name(topic)} "
                    f"({type(error).__name__}). Check the topic's rights and max.message.bytes."
                ) from None
            except (errors.KafkaError, OSError) as error:
                log.warning("Kafka is not taking records (%s); trying again.", type(error).__name__)
                # After a failure its sequence numbers are in doubt, so the producer is replaced.
                await self._discard(producer)
                await asyncio.sleep(1)

    async def _send(
        self, producer: AIOKafkaProducer, topic: Topic, partition: int, messages: list[Message]
    ) -> int:
        name = self.cluster.name(topic)

        async def deliver(batch: BatchBuilder) -> int:
            # One at a time, so that a batch that fails is never overtaken by the next.
            written = await (await producer.send_batch(batch, name, partition=partition))
            return written.offset + batch.record_count()

        async with self._turns[topic, partition]:
            batch = producer.create_batch()
            for key, value in messages:
                key_bytes = key.encode() if key else None
                # An empty batch takes a record of any size.
                while batch.append(key=key_bytes, value=value, timestamp=None) is None:
                    await deliver(batch)
                    batch = producer.create_batch()
            return await deliver(batch)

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
            await producer._sender.close()
            producer._message_accumulator.fail_all(errors.ProducerClosed())
            await producer.client.close()
