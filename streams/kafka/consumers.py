"""Starts and stops the consumers that are told their partitions. A role's is in `member.py`."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from aiokafka import AIOKafkaConsumer

from .cluster import Cluster


@asynccontextmanager
async def consumer_of(cluster: Cluster, **settings: Any) -> AsyncIterator[AIOKafkaConsumer]:
    """aiokafka's own `async with` leaves a consumer open if it fails to connect."""
    consumer = AIOKafkaConsumer(**cluster.client_settings, enable_auto_commit=False, **settings)
    try:
        await consumer.start()
        yield consumer
    finally:
        # A task of its own, because stopping can end in a cancellation that is not the caller's.
        await asyncio.wait([asyncio.ensure_future(consumer.stop())])
