"""Follows a topic for a person to read: each record unmasked, less any erased text."""

import time
from collections.abc import AsyncGenerator
from contextlib import aclosing

import msgspec

from ..schemas import codec, jsontext
from ..schemas.erasures import Erased
from ..schemas.errors import Unreadable
from ..schemas.topics import RECORDS, Topic
from .kafka.assignments import KafkaRecord
from .kafka.log import KafkaLog
from .log import Log


async def tail(
    log: Log, topic: Topic, from_start: bool = False, idle_s: float | None = None
) -> AsyncGenerator[list[object]]:
    """Batches of JSON values, until a store's run has ended or nothing came for `idle_s`."""
    start = {} if from_start else await log.ends(topic)
    is_kafka = isinstance(log, KafkaLog)
    batches = _from_kafka(log, topic, start) if is_kafka else _from_store(log, topic, start)
    heard = None
    async with aclosing(batches):
        async for values in batches:
            yield values
            if values or heard is None:
                heard = time.monotonic()
            if not values and idle_s is not None and time.monotonic() - heard >= idle_s:
                return


async def _from_store(
    log: Log, topic: Topic, start: dict[int, int]
) -> AsyncGenerator[list[object]]:
    is_running = not (log.is_archive or log.is_finished())
    async for entries in log.read(topic, start=start, follow=is_running):
        yield [_shown(entry.record, topic) for entry in entries]
        if is_running and not entries and log.is_finished():
            # What came between that last read and the end of the run.
            async for rest in log.read(topic, start=start):
                yield [_shown(entry.record, topic) for entry in rest]
            return
        start = start | {entry.partition: entry.offset + 1 for entry in entries}


async def _from_kafka(
    log: KafkaLog, topic: Topic, start: dict[int, int]
) -> AsyncGenerator[list[object]]:
    """Clients write JSON to some topics, and anyone can write what is no record at all."""
    async with aclosing(log.read_raw(topic, start=start, follow=True)) as batches:
        async for batch in batches:
            erased = await log.erased() if batch else Erased()
            yield [_decoded(raw, topic, erased) for raw in batch]


def _decoded(raw: KafkaRecord, topic: Topic, erased: Erased) -> object:
    data, key = raw.value, raw.key.decode(errors="replace")
    is_avro = data.startswith(codec.MARKER)
    is_as_sent = topic == Topic.OUTPUTS or not is_avro
    if erased and is_as_sent and (erased.has_case(key) or erased.has_payload(data)):
        return {"erased": True}
    try:
        if is_avro:
            return _shown(erased.applied_to(codec.decode(data)), topic)
        return jsontext.parse_record(data)
    except Unreadable as problem:
        return {"unreadable": str(problem), "payload": data.decode(errors="backslashreplace")}


def _shown(record: msgspec.Struct, topic: Topic) -> object:
    """Where a topic holds several kinds of record, each line says which it is."""
    if len(RECORDS[topic]) == 1:
        return record
    return {"record": type(record).__name__, **msgspec.structs.asdict(record)}
