"""Which offset of a partition may be committed. This is the rule that loses no record."""

from bisect import bisect_left
from collections import deque
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from msgspec import Struct


class KafkaRecord(Struct, gc=False):
    """What we use of aiokafka's `ConsumerRecord`, which is several times dearer to make."""

    topic: str
    partition: int
    offset: int
    timestamp: int
    timestamp_type: int
    key: bytes
    value: bytes
    # It has no value at all, which is not the same as an empty one.
    is_tombstone: bool
    headers: list[tuple[str, bytes | None]]


@dataclass(eq=False)
class Assignment:
    """One partition, for as long as it is assigned to this worker. A rebalance makes new ones."""

    topic_name: str
    partition: int
    # A role's own state for this partition. It goes when the assignment does.
    state: Any = None
    # The role still needs the records from this offset on, to restore its state after a crash.
    commit_limit: int | None = None
    # It is about to be handed over, so expensive work should not be started.
    closing: bool = False
    revoked: bool = False
    # Where the next fetch should begin.
    read_to: int = 0
    # How many records the broker had beyond those taken, when it was last asked.
    unfetched: int = 0
    # The end of the unbroken run of finished batches, as of the last `committable()`.
    finished_to: int | None = None
    # The last batch in that run that had records.
    last_finished: "RecordBatch | None" = None
    _unfinished: deque["RecordBatch"] = field(default_factory=deque)

    def take(self, records: list[KafkaRecord]) -> "RecordBatch":
        batch = self._batch(records)
        self._unfinished.append(batch)
        self.unfetched = max(0, self.unfetched - len(records))
        return batch

    def take_range(self, records: list[KafkaRecord], start: int, end: int) -> "RecordBatch | None":
        """Offsets that hold no record, such as transactions' markers, are finished at once."""
        batch = self.take(records) if records else None
        if start > self.read_to:
            if not batch:
                # No commit may pass what retention has removed, until a batch has reported it.
                return None
            batch.missed_from = self.read_to
        if not batch or batch.end < end:
            self._unfinished.append(RecordBatch(self, [], end, finished=True, is_gap=True))
        self.read_to = end
        return batch

    def finish_before(self, batch: "RecordBatch", offset: int) -> None:
        """Finishes the batch's records below `offset`, for a role that takes long over one."""
        if count := bisect_left(batch.records, offset, key=lambda record: record.offset):
            last = batch.records[count - 1]
            done = RecordBatch(
                self, [], last.offset + 1, finished=True, timestamp_ms=last.timestamp
            )
            self._unfinished.insert(self._unfinished.index(batch), done)
            batch.records = batch.records[count:]

    def split(self, batch: "RecordBatch") -> list["RecordBatch"]:
        """Replace the batch with one for each record, so that slow work is committed as it goes."""
        singles = [self._batch([record]) for record in batch.records]
        self._unfinished = deque(
            one for old in self._unfinished for one in (singles if old is batch else [old])
        )
        batch.records = []
        return singles

    def committable(self) -> int | None:
        """The commit watermark: the end of the unbroken run of finished batches."""
        while self._unfinished and self._unfinished[0].finished:
            batch = self._unfinished.popleft()
            self.finished_to = batch.end
            if not batch.is_gap:
                self.last_finished = batch
        if self.finished_to is None or self.commit_limit is None:
            return self.finished_to
        return min(self.finished_to, self.commit_limit)

    @property
    def lag(self) -> int:
        return self.unfetched + sum(len(batch.records) for batch in self._unfinished)

    @property
    def is_idle(self) -> bool:
        return all(batch.finished or batch.left for batch in self._unfinished)

    def _batch(self, records: list[KafkaRecord]) -> "RecordBatch":
        return RecordBatch(
            self, records, records[-1].offset + 1, timestamp_ms=records[-1].timestamp
        )


@dataclass(eq=False)
class RecordBatch:
    """The records that one fetch brought from one partition."""

    assignment: Assignment
    records: list[KafkaRecord]
    end: int
    finished: bool = False
    # Left for the partition's next owner. It is neither waited for nor committed.
    left: bool = False
    # Of its last record.
    timestamp_ms: int = -1
    is_gap: bool = False
    # Where its fetch should have begun, if it began later.
    missed_from: int | None = None

    def finish(self) -> None:
        """Allow a commit past these records. Their outputs must be on the broker first."""
        self.finished = True
        self.records = []


class Commit(NamedTuple):
    last: RecordBatch
    offset: int


def position_of(record: KafkaRecord) -> str:
    return f"{record.topic}:{record.partition}:{record.offset}"
