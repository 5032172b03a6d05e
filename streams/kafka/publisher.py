"""Puts records on Kafka, and returns only when the broker has them."""

import asyncio
import logging
import sys
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress
from itertools import islice
from time import monotonic
from typing import Any, Self

import msgspec
from aiokafka import AIOKafkaProducer, errors

from ...readers.reading import STAGE
from ...schemas import codec, jsontext, times
from ...schemas.cases import as_output, dead_letter
from ...schemas.errors import Unreadable, UserError
from ...schemas.records import Case, DeadLetter, Record
from ...schemas.topics import Topic
from ..notices import Notices
from .client import with_failover
from .clock import LOG_APPEND_TIME, follow_broker
from .cluster import MESSAGE_BYTES_MAX, Cluster, partition_of
from .refusals import InvalidRecord, UnsupportedCompression, words_of
from .topics import BY_CASE, Layout

log = logging.getLogger(__name__)

_BATCH_BYTES = 512 * 1024
_CLOSE_TIMEOUT_S = 1
# What a request holds beside its batch, at most.
_OVERHEAD_BYTES = 2048
# The first that the cluster takes is used.
_CODECS = ("zstd", "gzip", None)
_NO_CODEC = (UnsupportedCompression, errors.UnsupportedForMessageFormatError)
_TOO_LARGE = (errors.MessageSizeTooLargeError, errors.RecordListTooLargeError)
# A record of these topics concerns one case, so the others can go on without it.
_OF_ONE_CASE = (Topic.OUTPUTS, Topic.SPANS, *BY_CASE)
# The refusals that waiting does not mend.
_CURES: dict[type, str] = {
    errors.TopicAuthorizationFailedError: "Grant this login the right to write to it.",
    errors.ClusterAuthorizationFailedError: (
        "Grant this login the right to write to it and, before Kafka 2.8, IdempotentWrite."
    ),
    **dict.fromkeys(
        (*_NO_CODEC, InvalidRecord, errors.PolicyViolationError),
        "Give the topic the settings in docs/operations.md.",
    ),
    errors.InvalidTimestampError: "Set this machine's clock right.",
}


class ProducerRecord(msgspec.Struct, frozen=True, gc=False):
    # The case's key, where there is one. It chooses the partition.
    key: str | None
    value: bytes


class _TooLarge(Exception):
    """The topic does not take the next record, even alone."""


class Publisher:
    """With no `patience_s` it waits out an outage, however long. A retry can repeat records."""

    def __init__(
        self,
        cluster: Cluster,
        layout: Layout,
        patience_s: float | None = None,
        counts: Counter[tuple[str, str]] | None = None,
    ) -> None:
        self._notices = Notices(Counter() if counts is None else counts)
        self.cluster = cluster
        self.layout = layout
        self._patience_s = patience_s
        self._producer: AIOKafkaProducer | None = None
        self._starting = asyncio.Lock()
        self._codecs = list(_CODECS)
        self._bytes_max = (cluster.request_bytes_max or sys.maxsize) - _OVERHEAD_BYTES
        self._batch_bytes = min(_BATCH_BYTES, self._bytes_max)
        # aiokafka does not serve those who wait on one partition in order.
        self._turns: dict[object, asyncio.Lock] = defaultdict(asyncio.Lock)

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
        """A record that is too large for its topic becomes a dead letter."""
        too_large: list[ProducerRecord] = []
        ends = await self.offer(topic, messages, too_large)
        for message in too_large:
            await self.publish(Topic.DEAD_LETTERS, [self._instead_of(topic, message)])
        return ends

    async def offer(
        self, topic: Topic, messages: Sequence[ProducerRecord], too_large: list[ProducerRecord]
    ) -> dict[int, int]:
        """As `send`, but the caller answers for those that it adds to `too_large`."""
        if not messages:
            return {}
        by_partition: dict[int, list[ProducerRecord]] = defaultdict(list)
        partitions = self.layout[topic]
        for message in messages:
            partition = partition_of(message.key, partitions) if message.key else 0
            by_partition[partition].append(message)
        sends = [
            asyncio.ensure_future(self._send(topic, partition, own, too_large))
            for partition, own in by_partition.items()
        ]
        try:
            async with asyncio.timeout(self._patience_s):
                return dict(zip(by_partition, await asyncio.gather(*sends), strict=True))
        except TimeoutError:
            raise self.cluster.unreachable() from None
        finally:
            for send in sends:
                send.cancel()

    def letter_about(self, topic: Topic, message: ProducerRecord) -> DeadLetter:
        """It holds an output as JSON, so that it can be sent again once the topic takes it."""
        name, payload, stage, at = self.cluster.name(topic), message.value, STAGE, times.now()
        if topic != Topic.OUTPUTS:
            record = codec.decode(payload)
            if isinstance(record, Case):
                payload, at = jsontext.dumps(as_output(record)), record.received_at
            else:
                payload, stage = msgspec.json.encode(record), "publisher"
        problem = Unreadable("past_limit", _too_large(name, message))
        letter = dead_letter(problem, payload, f"{name}/{message.key}", stage, times.now())
        # If it is sent again and refused again, it must not pass for the letter that was closed.
        return msgspec.structs.replace(letter, id=jsontext.digest([letter.id, at]))

    def _instead_of(self, topic: Topic, message: ProducerRecord) -> DeadLetter:
        if topic in _OF_ONE_CASE:
            letter = self.letter_about(topic, message)
            self._notices.dead_letters([letter])
            return letter
        if topic == Topic.DEAD_LETTERS:
            whole = codec.decode_from(topic, message.value)
            # In fours, since it may be base64.
            if kept := min(len(whole.payload), _BATCH_BYTES) // 32 * 4:
                return msgspec.structs.replace(whole, payload=whole.payload[:kept], cut=True)
        raise UserError(f"{_too_large(self.cluster.name(topic), message)}.")

    async def _send(
        self,
        topic: Topic,
        partition: int,
        messages: list[ProducerRecord],
        too_large: list[ProducerRecord],
    ) -> int:
        # A request holds a batch of each partition, so a limit on requests allows one at a time.
        async with self._turns[None if self.cluster.request_bytes_max else (topic, partition)]:
            # One batch at a time, so that one that fails is never overtaken by the next.
            sent = end = 0
            while sent < len(messages):
                try:
                    count, end = await self._deliver(topic, partition, messages, sent)
                except _TooLarge:
                    too_large.append(messages[sent])
                    count = 1
                sent += count
            return end

    async def _deliver(
        self, topic: Topic, partition: int, messages: list[ProducerRecord], start: int
    ) -> tuple[int, int]:
        """Delivers as many as fill a batch. Returns their count, and the offset after them."""
        name, warned = self.cluster.name(topic), False
        while True:
            producer, count, size = None, 0, 0
            try:
                producer = await self._started()
                batch = producer.create_batch()
                # An empty batch takes a record of any size.
                for message in islice(messages, start, None):
                    key = message.key.encode() if message.key else None
                    if batch.append(key=key, value=message.value, timestamp=None) is None:
                        break
                count, size = batch.record_count(), batch.size()
                if size > self._bytes_max:
                    raise _TooLarge
                sent_at = monotonic()
                written = await (await producer.send_batch(batch, name, partition=partition))
                if written.timestamp_type == LOG_APPEND_TIME:
                    follow_broker(written.timestamp, monotonic() - sent_at)
                return count, written.offset + count
            except (errors.KafkaError, OSError) as error:
                cause, is_current = words_of(type(error)), producer is self._producer
                if isinstance(error, _TOO_LARGE):
                    if count > 1:
                        self._batch_bytes = min(self._batch_bytes, size // 2)
                elif isinstance(error, _NO_CODEC) and (self._codecs[0] or not is_current):
                    if is_current:
                        refused = self._codecs.pop(0)
                        log.info("Kafka does not take %s (%s); doing without.", refused, cause)
                elif cure := _CURES.get(type(error)):
                    raise UserError(f"Kafka refused records for {name} ({cause}). {cure}") from None
                elif not isinstance(error, errors.ProducerClosed):
                    if not warned:
                        log.warning("Kafka is not taking records for %s (%s).", name, cause)
                    warned = True
                # After a failure its sequence numbers are in doubt, so the producer is replaced.
                await self._discard(producer)
                if isinstance(error, _TOO_LARGE) and count == 1:
                    raise _TooLarge from None
                await asyncio.sleep(1 if warned else 0)

    async def _started(self) -> AIOKafkaProducer:
        async with self._starting:
            if self._producer is None:
                producer = AIOKafkaProducer(
                    **self.cluster.client_settings,
                    enable_idempotence=True,
                    compression_type=self._codecs[0],
                    max_batch_size=self._batch_bytes,
                    max_request_size=MESSAGE_BYTES_MAX,
                )
                try:
                    await with_failover(producer).start()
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


def _too_large(name: str, message: ProducerRecord) -> str:
    return (
        f"Kafka refused {len(message.value):,} bytes for {name} (MESSAGE_TOO_LARGE): raise the "
        f"topic's max.message.bytes, to {MESSAGE_BYTES_MAX} if the cluster allows"
    )


def _key_of(record: Record) -> str | None:
    """Positions and the records of traces have a `key` of their own."""
    return getattr(record, "case_key", None) or getattr(record, "key", None)
