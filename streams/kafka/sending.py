"""Puts what a reader has made of a file or request on Kafka."""

import asyncio
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from time import monotonic

from ...schemas import codec, jsontext
from ...schemas.cases import as_output, make_case
from ...schemas.errors import Unreadable
from ...schemas.records import Case, DeadLetter, Skipped
from ...schemas.spans import Span
from ...schemas.times import Timestamp
from ...schemas.topics import Topic
from .assignments import KafkaRecord
from .publisher import ProducerRecord, Publisher

_CASE_KEY_CHARS = 32
# So that the first in a long queue are answered before the last are written.
_WRITE_BYTES = 3 * 1024 * 1024


@dataclass(eq=False)
class SendBuffer:
    """Records that are ready for Kafka."""

    outputs: list[ProducerRecord] = field(default_factory=list)
    spans: list[ProducerRecord] = field(default_factory=list)
    feedback: list[ProducerRecord] = field(default_factory=list)
    letters: list[DeadLetter] = field(default_factory=list)
    unseen: list[Skipped] = field(default_factory=list)
    size_bytes: int = 0

    def add(self, record: Case | Span | DeadLetter) -> None:
        if isinstance(record, Case):
            self.outputs.append(output_message(record))
            self.size_bytes += len(self.outputs[-1].value)
        elif isinstance(record, Span):
            self.spans.append(ProducerRecord(record.key, codec.encode(record)))
            self.size_bytes += len(self.spans[-1].value)
        else:
            self.letters.append(record)
            self.size_bytes += len(record.payload) + len(record.message)


class Outbox:
    """Buffers that arrive during one write share the next."""

    def __init__(self, publisher: Publisher) -> None:
        self._publisher = publisher
        self._unsent: dict[SendBuffer, float] = {}
        self._writing = asyncio.Lock()

    @property
    def longest_wait_s(self) -> float:
        return next((monotonic() - since for since in self._unsent.values()), 0)

    async def send(self, buffer: SendBuffer) -> None:
        """Return when the broker has the buffer. If a sender is cancelled, the next one writes."""
        self._unsent[buffer] = monotonic()
        try:
            async with self._writing:
                while buffer in self._unsent:
                    buffers = self._next_write()
                    await send_buffers(self._publisher, buffers)
                    for sent in buffers:
                        self._unsent.pop(sent, None)
        finally:
            self._unsent.pop(buffer, None)

    def _next_write(self) -> list[SendBuffer]:
        buffers, size_bytes = [], 0
        for buffer in self._unsent:
            buffers.append(buffer)
            if (size_bytes := size_bytes + buffer.size_bytes) >= _WRITE_BYTES:
                break
        return buffers


async def send_buffers(publisher: Publisher, buffers: Collection[SendBuffer]) -> None:
    """What is too large for its topic moves to its buffer's letters, so its sender is told."""
    await publisher.publish(Topic.TOTALS, [one for buffer in buffers for one in buffer.unseen])
    for topic, lists in (
        (Topic.OUTPUTS, [buffer.outputs for buffer in buffers]),
        (Topic.SPANS, [buffer.spans for buffer in buffers]),
        (Topic.FEEDBACK, [buffer.feedback for buffer in buffers]),
    ):
        too_large: list[ProducerRecord] = []
        await publisher.offer(topic, [one for own in lists for one in own], too_large)
        for message in too_large:
            buffer, own = next(
                pair for pair in zip(buffers, lists, strict=True) if message in pair[1]
            )
            own.remove(message)
            buffer.letters.append(publisher.letter_about(topic, message))
    await publisher.publish(Topic.DEAD_LETTERS, [one for p in buffers for one in p.letters])


async def send_records(publisher: Publisher, records: Sequence[Case | DeadLetter]) -> None:
    buffer = SendBuffer()
    for record in records:
        buffer.add(record)
    await send_buffers(publisher, [buffer])


def output_message(case: Case) -> ProducerRecord:
    # A copy, since orjson's bytes keep a buffer many times their length, and these wait in queues.
    return ProducerRecord(case.case_key, memoryview(jsontext.dumps(as_output(case))).tobytes())


def sent_case(raw: KafkaRecord, received_at: Timestamp) -> Case | None:
    """The case, if `output_message` wrote this record: only then is its key the case's own.

    It has been read once already, so it is neither mapped nor held to the input limit again.
    """
    if len(raw.key) == _CASE_KEY_CHARS and raw.value.startswith(b'{"id":'):
        with suppress(Unreadable):
            case = make_case(jsontext.parse_record(raw.value), "", received_at)
            return case if case.case_key.encode() == raw.key else None
    return None
