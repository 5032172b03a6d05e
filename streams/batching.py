"""Cuts a stream of records into batches that are bounded in count and in size."""

from collections.abc import Iterable, Iterator
from typing import TypeVar

import msgspec

T = TypeVar("T")

_BATCH_BYTES = 2 * 1024 * 1024


def batched(records: Iterable[T], count_max: int) -> Iterator[tuple[list[T], int]]:
    """Each batch, with its size in bytes."""
    encode = msgspec.json.Encoder().encode
    batch: list[T] = []
    size = 0
    for record in records:
        batch.append(record)
        size += len(encode(record))
        if len(batch) == count_max or size > _BATCH_BYTES:
            yield batch, size
            batch, size = [], 0
    if batch:
        yield batch, size
