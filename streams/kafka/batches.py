"""Faust, made to deliver each fetch as one event and to commit only what a role has finished.

This is the only module that touches Faust's private parts. Stock Faust acknowledges a record
whose agent raised, commits past records that are still in flight, drops fetched records in a
rebalance, and spends some 400 µs on each. Here it keeps its apps, agents and group membership,
while `Flow` fetches and commits.
"""

import asyncio
import logging
from typing import Any

import faust
from faust.tables.manager import TableManager
from faust.transport.drivers import aiokafka as driver
from faust.types import TP, ConsumerMessage

from .assignments import RecordBatch
from .cluster import Cluster
from .consumers import new_consumer
from .flow import Flow
from .member import Member

# Without it, these subclasses would log Faust's chatter under our name.
_faust_log = logging.getLogger("faust")

# How long the partitions of a worker that was killed wait for another.
SESSION_TIMEOUT_S = 10

_FETCH_BYTES = 256 * 1024
# Faust's 1.5 s would let a quiet partition hold up a busy one.
_FETCH_WAIT_MS = 100
_LEAVE_S = 3


class ConsumerThread(driver.AIOKafkaConsumerThread):
    logger = _faust_log

    def _create_worker_consumer(self, transport: Any) -> Any:
        assert isinstance(self.app, BatchApp)
        return new_consumer(
            self.app.cluster,
            group_id=self.app.flow.group,
            client_id=self.app.client_id,
            auto_offset_reset="earliest",
            fetch_max_wait_ms=_FETCH_WAIT_MS,
            max_partition_fetch_bytes=_FETCH_BYTES,
            heartbeat_interval_ms=1000,
            session_timeout_ms=SESSION_TIMEOUT_S * 1000,
            rebalance_timeout_ms=60_000,
            # A request to join is answered only when the rebalance ends.
            request_timeout_ms=90_000,
            # A role that waits for slow judges, or for the broker, must not lose its partitions.
            max_poll_interval_ms=24 * 3600 * 1000,
        )

    async def on_start(self) -> None:
        await super().on_start()
        assert isinstance(self.app, BatchApp)
        self.app.flow.member = Member(self._ensure_consumer(), self.thread_loop)

    async def on_thread_stop(self) -> None:
        """Leave the group, but not for long: with no broker that hangs, and it is optional."""
        await asyncio.wait([asyncio.ensure_future(super().on_thread_stop())], timeout=_LEAVE_S)
        if self._consumer is not None:
            await self._consumer._client.close()


class BatchConsumer(driver.Consumer):
    logger = _faust_log

    async def on_partitions_assigned(self, assigned: set[TP], generation_id: int = 0) -> None:
        await super().on_partitions_assigned(assigned, generation_id)
        self._flow.assign(assigned)

    async def on_partitions_revoked(self, revoked: set[TP]) -> None:
        await self._flow.revoke()

    async def commit(self, topics: Any = None, start_new_transaction: bool = True) -> bool:
        return await self._flow.commit()

    async def _drain_messages(self, fetcher: Any) -> None:
        async def deliver(batches: list[RecordBatch]) -> None:
            last = batches[0].records[-1]
            message = ConsumerMessage(
                *(last.topic, last.partition, last.offset, last.timestamp / 1000, 0),
                headers=None,
                key=None,
                value=batches,  # pyright: ignore[reportArgumentType]
                checksum=None,
                generation_id=self.app.consumer_generation_id,
            )
            await self.callback(message)

        await self._flow.run(deliver)

    @property
    def _flow(self) -> Flow:
        assert isinstance(self.app, BatchApp)
        return self.app.flow

    def _new_consumer_thread(self) -> ConsumerThread:
        return ConsumerThread(self, loop=self.loop, beacon=self.beacon)

    def track_message(self, message: Any) -> None:
        """Do nothing, since `Flow` commits and Faust's acknowledgements are not used."""

    def ack(self, message: Any) -> bool:
        return True

    def verify_event_path(self, now: float, tp: TP) -> None:
        """Give no stall warnings, since Faust bases them on its acknowledgements."""


class NoTables(TableManager):
    """There is nothing to recover, so flow resumes at once, inside the rebalance."""

    logger = _faust_log

    async def on_start(self) -> None:
        self._tables_registered.set()

    def on_partitions_revoked(self, revoked: set[TP]) -> None:
        pass

    async def on_rebalance(self, *args: Any, **kwargs: Any) -> None:
        app: Any = self.app
        app.flow_control.resume()
        app.consumer.resume_flow()
        await app._fetcher.maybe_start()
        app.rebalancing = False


class Raw(faust.Schema):
    def loads_value(self, app: Any, message: Any, **kwargs: Any) -> Any:
        return message.value


class BatchApp(faust.App):
    """One consumer group. Each event of `source` is a list of `RecordBatch`."""

    logger = _faust_log

    class BootStrategy(faust.App.BootStrategy):  # pyright: ignore[reportIncompatibleVariableOverride]
        enable_kafka_producer = False

    def __init__(
        self, cluster: Cluster, topic_names: list[str], flow: Flow, client_id: str = "vetoline"
    ) -> None:
        self.cluster, self.flow, self.client_id = cluster, flow, client_id
        super().__init__(
            flow.group,
            broker=[f"kafka://{address}" for address in cluster.address.split(",")],
            broker_commit_interval=0.5,
            # Or BROKER_URL and the like, meant for other programs, would win over these settings.
            env={},
            key_serializer="raw",
            store="memory://",
            stream_wait_empty=False,
            table_standby_replicas=0,
            topic_allow_declare=False,
            topic_disable_leader=True,
            web_enabled=False,
            TableManager=NoTables,
        )
        self.finalize()
        self.transport.Consumer = BatchConsumer  # pyright: ignore[reportAttributeAccessIssue]
        self.source = self.topic(*topic_names, schema=Raw())

    async def next_crash(self) -> BaseException:
        """Faust only notes a crash; its host has to act on it."""
        await self._crashed.wait()
        return self.crash_reason or RuntimeError("Faust stopped")

    def _create_directories(self) -> None:
        """Create no folders: they are only for Faust's tables."""

    async def _producer_flush(self, logger: Any) -> None:
        """Faust's producer is not used."""
