"""Takes what a consumer has fetched, bounded in bytes as well as in count.

aiokafka bounds a fetch by its compressed size and `getmany` by a count, so 256 KiB from the
broker can become gigabytes of records. It inflates them only as they are taken, though.
"""

import asyncio
from collections.abc import Collection
from typing import Any

from aiokafka import TopicPartition
from aiokafka.consumer.fetcher import FetchResult

from .assignments import KafkaRecord

RECORDS_MAX = 2000
# The record that passes it is the last one taken.
BYTES_MAX = 4 * 1024 * 1024


class Taken(list[KafkaRecord]):
    """The records of a range of offsets, less transactions' markers and aborted records."""

    start = end = 0


Fetched = dict[TopicPartition, Taken]


async def fetch(consumer: Any, partitions: Collection[TopicPartition], timeout_ms: int) -> Fetched:
    """As `getmany`. It does not wait once it has a record, so cancelling it loses none."""
    consumer._coordinator.check_errors()
    with consumer._subscription.fetch_context():
        if fetched := _take(consumer, partitions):
            return fetched
        arrival = consumer._fetcher._create_fetch_waiter()
        try:
            await asyncio.wait([arrival], timeout=timeout_ms / 1000)
        finally:
            arrival.cancel()
        if not arrival.cancelled():
            arrival.result()
        return _take(consumer, partitions)


def _take(consumer: Any, partitions: Collection[TopicPartition]) -> Fetched:
    fetched: Fetched = {}
    fetcher, count, size = consumer._fetcher, 0, 0
    if consumer._subscription.reassignment_in_progress:
        return fetched
    for tp, result in list(fetcher._records.items()):
        if partitions and tp not in partitions:
            continue
        try:
            if not isinstance(result, FetchResult):
                result.check_raise()
            elif result.check_assignment(tp):
                source: Any = result._partition_records
                source._consumer_record = _record
                records = fetched[tp] = Taken()
                records.start = source.next_fetch_offset
                for record in source:
                    records.append(record)
                    count += 1
                    size += len(record.key) + len(record.value)
                    for _, value in record.headers:
                        size += len(value or b"")
                    if count >= RECORDS_MAX or size >= BYTES_MAX:
                        return fetched
        except Exception:
            # Raising would lose those taken. The next fetch begins at the damage, and raises.
            if not count:
                raise
        finally:
            if tp in fetched:
                result._update_position()
                fetched[tp].end = result._partition_records.next_fetch_offset  # pyright: ignore[reportOptionalMemberAccess]
            if count < RECORDS_MAX and size < BYTES_MAX:
                del fetcher._records[tp]
                fetcher._notify(fetcher._wait_consume_future)
    return fetched


def _record(tp: TopicPartition, raw: Any) -> KafkaRecord:
    value = raw.value
    return KafkaRecord(
        tp.topic,
        tp.partition,
        raw.offset,
        raw.timestamp,
        raw.timestamp_type,
        raw.key or b"",
        value or b"",
        value is None,
        raw.headers,
    )
