"""Cuts a stream of records into batches that are bounded in count and in size."""

from collections.abc import Iterable, Iterator, Sequence
from typing import TypeVar

import msgspec

T = TypeVar("T")

_BATCH_BYTES = 2 * 1024 * 1024

_encoder = msgspec.json.Encoder()


class Encoded(list[T]):
    """Records with their JSON lines, so that no later step encodes them again."""

    def __init__(self, records: Sequence[T], lines: bytes | None = None) -> None:
        super().__init__(records)
        self.lines = lines or _encoder.encode_lines(records)


def lines_of(records: Sequence[object]) -> bytes:
    return records.lines if isinstance(records, Encoded) else _encoder.encode_lines(records)


def batched(records: Iterable[T], count_max: int) -> Iterator[Encoded[T]]:
    batch: list[T] = []
    lines = bytearray()
    for record in records:
        batch.append(record)
        _encoder.encode_into(record, lines, -1)
        lines += b"\n"
        if len(batch) == count_max or len(lines) > _BATCH_BYTES:
            yield Encoded(batch, bytes(lines))
            batch, lines = [], bytearray()
    if batch:
        yield Encoded(batch, bytes(lines))
