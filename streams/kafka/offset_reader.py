"""Reads single records by offset. It keeps its connections open, so that each read is quick."""

import asyncio
from collections import defaultdict
from contextlib import AsyncExitStack
from typing import Any

from aiokafka import AIOKafkaConsumer, TopicPartition, errors

from ...schemas import codec
from ...schemas.topics import Topic
from .cluster import Cluster
from .consumers import consumer_of
from .topics import Layout

_PATIENCE_S = 10


class OffsetReader:
    def __init__(self, cluster: Cluster, layout: Layout) -> None:
        self._cluster, self._layout = cluster, layout
        self._open = AsyncExitStack()
        self._consumers: dict[Topic, AIOKafkaConsumer] = {}
        self._turns: dict[Topic, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def close(self) -> None:
        await self._open.aclose()

    async def record_at(self, topic: Topic, partition: int, offset: int) -> Any:
        """None once retention has removed it."""
        place = TopicPartition(self._cluster.name(topic), partition)
        try:
            async with asyncio.timeout(_PATIENCE_S), self._turns[topic]:
                consumer = self._consumers.get(topic) or await self._started(topic)
                consumer.seek(place, offset)
                consumer.resume(place)
                try:
                    raw = await consumer.getone(place)
                finally:
                    # Or it would fetch ahead, and the next read would queue behind that fetch.
                    consumer.pause(place)
        except errors.OffsetOutOfRangeError:
            return None
        except (errors.KafkaError, TimeoutError):
            raise self._cluster.unreachable() from None
        return codec.decode_from(topic, raw.value or b"") if raw.offset == offset else None

    async def _started(self, topic: Topic) -> AIOKafkaConsumer:
        # The broker gives the first batch whatever its size.
        starting = consumer_of(
            self._cluster,
            auto_offset_reset="none",
            fetch_max_wait_ms=10,
            max_partition_fetch_bytes=1,
        )
        consumer = await self._open.enter_async_context(starting)
        name = self._cluster.name(topic)
        places = [TopicPartition(name, number) for number in range(self._layout[topic])]
        consumer.assign(places)
        consumer.pause(*places)
        for place in places:
            consumer.seek(place, 0)
        self._consumers[topic] = consumer
        return consumer
