"""Appends records to a log on either host."""

from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING

from ..schemas.records import Record
from ..schemas.topics import Topic
from ..streams.embedded.store import StoreLog
from ..streams.log import Log

if TYPE_CHECKING:
    from ..streams.kafka.publisher import Publisher

# The number is the store's run. On Kafka a record's key chooses its partition.
Append = Callable[[int, Topic, Sequence[Record]], Awaitable[None]]

_PATIENCE_S = 30


@asynccontextmanager
async def appender(log: Log) -> AsyncIterator[Append]:
    """`log` is not an archive. An append returns once the records are safe."""
    if isinstance(log, StoreLog):

        async def to_store(run: int, topic: Topic, records: Sequence[Record]) -> None:
            with log.store.transaction():
                log.store.append(run, topic, records)

        yield to_store
        return
    async with publisher_for(log) as publisher:

        async def to_kafka(_: int, topic: Topic, records: Sequence[Record]) -> None:
            await publisher.publish(topic, records)

        yield to_kafka


def publisher_for(log: Log) -> "Publisher":
    from ..streams.kafka.log import KafkaLog
    from ..streams.kafka.publisher import Publisher

    assert isinstance(log, KafkaLog)
    return Publisher(log.cluster, log.layout, _PATIENCE_S)
