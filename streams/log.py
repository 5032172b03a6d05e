"""The log as reading commands see it: the same on Kafka, in a store and in an archive."""

from collections.abc import AsyncGenerator, Collection, Mapping
from contextlib import aclosing
from typing import Any, Literal, NamedTuple, Protocol

from ..schemas.topics import Topic

Host = Literal["store", "kafka"]


class Entry(NamedTuple):
    # In a store, each run is a partition: like one on Kafka, it is a fold of its own.
    partition: int
    offset: int
    # One of the topic's record types.
    record: Any


class Log(Protocol):
    # Where the records were made. An archive has the host of its source, and is read-only.
    host: Host
    is_archive: bool

    def across_runs(self) -> "Log":
        """The same log with every run in it, where this is one run."""
        ...

    def is_finished(self) -> bool:
        """Whether its runs have read their input to the end. A stream never has."""
        ...

    async def starts(self, topic: Topic) -> dict[int, int]:
        """For each partition, the offset from which retention has removed nothing."""
        ...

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


async def first_from(log: Log, topic: Topic, partition: int, offset: int) -> Entry | None:
    """The entry at this offset or, if that is gone, the next."""
    async with aclosing(log.read(topic, partitions=[partition], start={partition: offset})) as read:
        return next(iter(await anext(read, [])), None)
