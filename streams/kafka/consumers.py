"""Makes consumers, and starts and stops those that are told their partitions."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from aiokafka import AIOKafkaConsumer

from .client import with_failover
from .cluster import Cluster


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
