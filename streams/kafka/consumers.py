"""Makes consumers, and starts and stops those that are told their partitions."""

import asyncio
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from typing import Any

from aiokafka import AIOKafkaConsumer, ConsumerRecord, TopicPartition

from .client import with_failover
from .cluster import Cluster

_READ_WAIT_S = 5


def new_consumer(cluster: Cluster, **settings: Any) -> AIOKafkaConsumer:
    """It never reads the records of a transaction that is open or was aborted."""
    defaults = {"enable_auto_commit": False, "isolation_level": "read_committed"}
    return with_failover(AIOKafkaConsumer(**cluster.client_settings | defaults | settings))


@asynccontextmanager
async def consumer_of(cluster: Cluster, **settings: Any) -> AsyncIterator[AIOKafkaConsumer]:
    """aiokafka's own `async with` leaves a consumer open if it fails to connect."""
    consumer = new_consumer(cluster, **settings)
    try:
        await consumer.start()
        yield consumer
    finally:
        # A task of its own, because stopping can end in a cancellation that is not the caller's.
        await asyncio.wait([asyncio.ensure_future(consumer.stop())])


async def records_at(
    cluster: Cluster, offsets: Mapping[TopicPartition, int]
) -> dict[TopicPartition, ConsumerRecord[bytes, bytes]]:
    """Each partition's first record from this offset on. It fetches no more than it must."""
    async with consumer_of(
        cluster,
        isolation_level="read_uncommitted",
        auto_offset_reset="earliest",
        # The broker gives the first batch whatever its size.
        max_partition_fetch_bytes=1,
        fetch_max_wait_ms=10,
    ) as consumer:
        consumer.assign(list(offsets))
        for partition, offset in offsets.items():
            consumer.seek(partition, offset)
        records = {}
        async with asyncio.timeout(_READ_WAIT_S):
            for partition in offsets:
                records[partition] = await consumer.getone(partition)
                consumer.pause(partition)
        return records
