"""The log as features see it: the same on Kafka, in a store and in an archive."""

from collections import Counter
from collections.abc import AsyncGenerator, Callable, Collection, Iterable, Mapping, Sequence
from contextlib import aclosing
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Protocol

from ..schemas.alerts import Alert
from ..schemas.errors import UserError
from ..schemas.keys import MaskingKey
from ..schemas.positions import Position
from ..schemas.records import Case, Decision, GradesRecord, Override, Record
from ..schemas.times import Timestamp
from ..schemas.topics import Topic

if TYPE_CHECKING:
    from ..policy.contract import Contract

Host = Literal["store", "kafka"]


class Entry(NamedTuple):
    # In a store, each run is a partition: like one on Kafka, it is a fold of its own.
    partition: int
    offset: int
    # One of the topic's record types.
    record: Any


@dataclass
class LastDecisions:
    """Some cases' last decisions, as read from one partition of `dispositions` up to `read_to`."""

    by_key: dict[str, Decision]
    partition: int
    read_to: int


class OverrideRefused(UserError):
    """The resolver or intake would not take an override. The message says why."""


class Log(Protocol):
    # Where the records were made. An archive has the host of its source, and is read-only.
    host: Host
    is_archive: bool
    # Whether workers read it, so that records can be waiting for them. Only Kafka has any.
    is_live: bool = False
    # Of a store. It is None on Kafka, and across runs.
    run: int | None = None

    def across_runs(self) -> "Log":
        """The same log with every run in it, where this is one run."""
        ...

    def is_finished(self) -> bool:
        """Whether every run has read its whole input. It is never true of Kafka."""
        ...

    async def identity(self) -> str:
        """A cluster's id and the prefix, or the time at which a store's first run began."""
        ...

    async def starts(self, topic: Topic) -> dict[int, int]:
        """For each partition, the offset from which retention has removed nothing."""
        ...

    async def ends(self, topic: Topic) -> dict[int, int]:
        """For each partition, the offset that its next record will have."""
        ...

    async def extents(self, topics: Collection[Topic]) -> dict[Topic, dict[int, range]]:
        """The starts and ends of several topics at once: the offsets that each partition holds."""
        found = {}
        for topic in topics:
            starts, ends = await self.starts(topic), await self.ends(topic)
            found[topic] = {number: range(starts[number], ends[number]) for number in ends}
        return found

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

    async def record_at(self, topic: Topic, partition: int, offset: int) -> Any:
        """The record at this very offset, or None once retention has removed it."""
        entry = await first_from(self, topic, partition, offset)
        return entry.record if entry and entry.offset == offset else None

    async def offset_at(self, topic: Topic, partition: int, time_ms: int) -> int:
        """Where to start reading for what was written since then. Only Kafka can skip ahead."""
        return 0

    async def append(self, topic: Topic, records: Sequence[Record], run: int | None = None) -> None:
        """Write durably. A store writes to `run`, or else to this log's run, or the latest."""
        ...

    async def revise(self, records: Sequence[GradesRecord], last: LastDecisions) -> list[Decision]:
        """Hand the resolver new records about decided cases.

        A store resolves them at once, and returns the revisions or raises `OverrideRefused`.
        On Kafka the workers do so later, and nothing is returned.
        """
        ...

    async def submit(
        self, cases: Iterable[Case], contract: Callable[[], "Contract"]
    ) -> Counter[str]:
        """Have further cases graded.

        A store grades them at once under `contract`, and counts their dispositions. On Kafka the
        workers do so later under their own, and nothing is counted.
        """
        ...

    async def overrides(self) -> list[Override]:
        """Those of all of a store's runs, oldest first. Kafka has no runs, and gives none."""
        if self.host == "kafka":
            return []
        reading = self.across_runs().read(Topic.GRADES)
        return [x async for batch in reading for _, _, x in batch if isinstance(x, Override)]

    async def lag(self) -> dict[str, int]:
        """By role, how many records it has yet to finish."""
        return {}

    async def commits(self, role: str) -> dict[int, int]:
        """By partition, the offset that a role has committed. The role must read just one topic."""
        return {}

    async def unread_outputs(self, until: Timestamp | None) -> int:
        """How many outputs were acknowledged and are not yet cases.

        Ask before reading the cases, so that an output taken in meanwhile is never missed.
        """
        return 0

    async def unlogged_losses(self) -> list[Alert]:
        """An alert for records that retention removed unread, if no worker has logged it yet."""
        return []


async def records_of(
    log: Log, topic: Topic, containing: str | None = None, partitions: Collection[int] | None = None
) -> list[Any]:
    """Every record as one list, so use it only for a small topic or a narrow filter."""
    reading = log.read(topic, containing=containing, partitions=partitions)
    return [entry.record async for batch in reading for entry in batch]


async def masking_key(log: Log) -> MaskingKey | None:
    """There is none until something has been graded, nor in a log of format 1."""
    return next(iter(await records_of(log, Topic.KEYS)), None)


async def role_positions(log: Log, *roles: str) -> list[dict[int, int]]:
    """For each role, which must read just one topic: the offset reached in each partition."""
    logged = await records_of(log, Topic.POSITIONS)
    return [{one.partition: one.offset for one in logged if _is_of(one, role)} for role in roles]


def _is_of(position: Position, role: str) -> bool:
    """The group and the topic have one prefix, which tells a role from a sink of the same name."""
    return position.group == f"{position.topic.rpartition('.')[0]}.{role}"


async def case_partitions(log: Log) -> int:
    """How many partitions the cases on Kafka are spread over. Those added later hold none."""
    async with aclosing(log.read(Topic.POSITIONS)) as reading:
        async for entries in reading:
            for count in filter(None, (entry.record.partitions for entry in entries)):
                return count
    return min([len(await log.ends(topic)) for topic in (Topic.GRADES, Topic.DISPOSITIONS)])


async def first_from(log: Log, topic: Topic, partition: int, offset: int) -> Entry | None:
    """The entry at this offset or, if that is gone, the next."""
    async with aclosing(log.read(topic, partitions=[partition], start={partition: offset})) as read:
        return next(iter(await anext(read, [])), None)
