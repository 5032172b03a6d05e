"""The log as reading commands see it: the same on Kafka and in a store."""

from collections.abc import AsyncGenerator, Collection, Mapping
from typing import Any, NamedTuple, Protocol

from ..schemas.topics import Topic


class Entry(NamedTuple):
    # In a store, each run is a partition: like one on Kafka, it is a fold of its own.
    partition: int
    offset: int
    # One of the topic's record types.
    record: Any


class Log(Protocol):
    async def ends(self, topic: Topic) -> dict[int, int]:
        """For each partition, the offset that its next record will have."""
        ...

    def read(
        self,
        topic: Topic,
        *,
        partitions: Collection[int] | None = None,
        start: Mapping[int, int] | None = None,
        containing: str | None = None,
        follow: bool = False,
    ) -> AsyncGenerator[list[Entry]]:
        """Batches of entries, each partition's in order, up to its end as it is now.

        `containing` is a quick filter before decoding: it keeps at least every record that has
        this text in a plain field. `follow` never ends, and yields an empty batch when idle.
        """
        ...


async def records_of(log: Log, topic: Topic, containing: str | None = None) -> list[Any]:
    """All at once, so only for a small topic or a narrow filter."""
    return [
        entry.record async for batch in log.read(topic, containing=containing) for entry in batch
    ]
