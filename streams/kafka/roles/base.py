"""What a role is, and what the worker gives it."""

import asyncio
import time
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Collection, Coroutine, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from ....policy.contract import Contract
from ....readers import Mapping
from ....readers.traces.assembler import Waits
from ....schemas import codec, times
from ....schemas.cases import dead_letter
from ....schemas.errors import Unreadable
from ....schemas.records import DeadLetter
from ....schemas.topics import Topic
from ...notices import Notices
from ..assignments import Assignment, KafkaRecord, RecordBatch, position_of
from ..log import KafkaLog
from ..publisher import Publisher


@dataclass(frozen=True)
class Options:
    """What `serve` was told."""

    # Loads the worker's own files on first use: a resolver alone needs none.
    contract: Callable[[], Contract]
    # For local indexes, all of which can be rebuilt.
    folder: Path
    mapping: Mapping = field(default_factory=Mapping)
    # The user's own topics for intake, and whether a new one is read from its start.
    topics: tuple[str, ...] = ()
    from_start: bool = False
    schema_registry: str | None = None
    sinks_path: Path | None = None
    waits: Waits = Waits()


@dataclass(frozen=True)
class Context:
    options: Options
    publisher: Publisher
    log: KafkaLog
    # Runs work in the background. If it raises, the worker stops.
    spawn: Callable[[Coroutine[Any, Any, None]], object]
    # What this process has done, by (event, kind). Both come from small, fixed sets.
    counts: Counter[tuple[str, str]]
    # Set when the worker begins to stop, for a role that would otherwise wait on.
    stopping: asyncio.Event = field(default_factory=asyncio.Event)

    @cached_property
    def notices(self) -> Notices:
        return Notices(self.counts)


class Role(ABC):
    """One consumer group. It calls `finish` on a batch only when the outputs are on the broker.

    Whatever it raises stops the worker with the batch uncommitted, so a bad record must become
    a dead letter instead.
    """

    name: str
    topics: tuple[Topic, ...]
    # What the broker shows of this member of its group.
    client_id = "vetoline"

    def __init__(self, context: Context) -> None:
        self.context = context
        self.publish = context.publisher.publish
        # Unix time. The worker moves it after each `handle`, and while nothing waits.
        self.progressed_at = time.time()

    @classmethod
    def check_options(cls, options: Options) -> None:
        """Raise `UserError` for a broken file or setting. It runs before Kafka is reached."""
        options.contract()

    @classmethod
    def groups(cls, context: Context) -> list["Role"]:
        """A role whose parts must not wait for one another has a consumer group for each."""
        return [cls(context)]

    def topic_names(self) -> list[str]:
        return [self.context.publisher.cluster.name(topic) for topic in self.topics]

    @abstractmethod
    async def handle(self, batches: list[RecordBatch]) -> None:
        """One fetch: at most one batch of each partition. The next waits until this returns."""

    async def start(self) -> None:  # noqa: B027
        """Called before the first batch."""

    async def tick(self, assignments: Collection[Assignment]) -> None:  # noqa: B027
        """Called a few times a second, and never while `handle` runs."""

    async def stop(self) -> None:  # noqa: B027
        """Called after the last batch."""

    def open_cases(self, assignments: Collection[Assignment]) -> int:
        """How many cases in these partitions are waiting for a grade."""
        return 0

    def require_usable(self, record: Any, raw: KafkaRecord) -> None:  # noqa: B027
        """Raises `Unreadable` for a well-formed record that this role could not get past."""

    async def decode(self, batch: RecordBatch, topic: Topic) -> list[tuple[int, Any]]:
        """The batch's records with their offsets. The unreadable become dead letters."""
        records, letters = [], []
        for raw in batch.records:
            try:
                record = codec.decode_from(topic, raw.value)
                self.require_usable(record, raw)
                records.append((raw.offset, record))
            except Unreadable as problem:
                letters.append(self.letter_of(problem, raw))
        await self.publish_dead_letters(letters)
        return records

    def letter_of(self, problem: Unreadable, raw: KafkaRecord, stage: str = "") -> DeadLetter:
        return dead_letter(problem, raw.value, position_of(raw), stage or self.name, times.now())

    async def publish_dead_letters(self, letters: Sequence[DeadLetter]) -> None:
        await self.publish(Topic.DEAD_LETTERS, letters)
        self.context.notices.dead_letters(letters)
