"""Takes what a consumer has fetched, bounded in bytes as well as in count.

aiokafka bounds a fetch by its compressed size and `getmany` by a count, so 256 KiB from the
broker can become gigabytes of records. It inflates them only as they are taken, though.
"""

from collections.abc import Collection
from typing import Any

from aiokafka import TopicPartition
from aiokafka.consumer.fetcher import FetchResult

from .assignments import KafkaRecord

RECORDS_MAX = 500
# The record that passes it is the last one taken.
BYTES_MAX = 4 * 1024 * 1024


async def fetch(
    consumer: Any, partitions: Collection[TopicPartition], timeout_ms: int
) -> dict[TopicPartition, list[KafkaRecord]]:
    """As `getmany`. It does not wait once it has a record, so cancelling it loses none."""
    fetched = await consumer.getmany(*partitions, timeout_ms=timeout_ms, max_records=1)
    if not fetched:
        return fetched
    count, size = 1, sum(_size(first) for (first,) in fetched.values())
    fetcher = consumer._fetcher
    for tp, result in list(fetcher._records.items()):
        if count >= RECORDS_MAX or size >= BYTES_MAX:
            break
        wanted = not partitions or tp in partitions
        if not (wanted and isinstance(result, FetchResult) and result.check_assignment(tp)):
            continue
        records, is_spent = fetched.setdefault(tp, []), True
        try:
            for record in result._partition_records:  # pyright: ignore[reportOptionalIterable]
                records.append(record)
                count, size = count + 1, size + _size(record)
                if count >= RECORDS_MAX or size >= BYTES_MAX:
                    is_spent = False
                    break
        except Exception:
            # Raising would lose those in flight. The next call begins at the damage, and raises.
            pass
        result._update_position()
        if is_spent:
            del fetcher._records[tp]
            fetcher._notify(fetcher._wait_consume_future)
    return {tp: records for tp, records in fetched.items() if records}


def _size(record: KafkaRecord) -> int:
    size = record.serialized_key_size + record.serialized_value_size
    return size + sum(len(value or b"") for _, value in record.headers) if record.headers else size
