"""Faust, made to deliver each fetch as one event and to commit only what a role has finished.

This is the only module that touches Faust's private parts. Stock Faust acknowledges a record
whose agent raised, commits past records that are still in hand, drops fetched records in a
rebalance, and spends some 400 µs on each. Here it keeps its apps, agents and group membership,
while `Lane` decides the commits.
"""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

import faust
from aiokafka import errors
from faust.tables.manager import TableManager
from faust.transport.drivers import aiokafka as driver
from faust.types import TP

from ...schemas.errors import UserError
from .cluster import Cluster
from .lanes import Batch, Commit, Lane
from .member import Member

log = logging.getLogger(__name__)
# Without it, these subclasses would log Faust's chatter under our name.
_faust_log = logging.getLogger("faust")

# How long the partitions of a worker that was killed wait for another.
SESSION_TIMEOUT_S = 10

_FETCH_BYTES = 256 * 1024
# One fetch with the agent and one ready for it. That is all the read-ahead there is.
_FETCHES_AHEAD = 2
_HANDOVER_WAIT_S = 3
_LEAVE_S = 3
_DENIED = (errors.TopicAuthorizationFailedError, errors.GroupAuthorizationFailedError)

# Where to go on in the lanes for which the group has no offset. The rest start at the beginning.
Resume = Callable[[list[Lane]], Awaitable[dict[Lane, int]]]


class ConsumerThread(driver.AIOKafkaConsumerThread):
    logger = _faust_log

    async def on_thread_stop(self) -> None:
        """With no broker it hangs, or ends in a cancellation. Nothing is lost by not leaving."""
        await asyncio.wait([asyncio.ensure_future(super().on_thread_stop())], timeout=_LEAVE_S)
        if self._consumer is not None:
            await self._consumer._client.close()


class BatchConsumer(driver.Consumer):
    logger = _faust_log

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.lanes: dict[TP, Lane] = {}
        self.assigned = asyncio.Event()
        self._ahead: list[list[Batch]] = []
        self._has_room = asyncio.Event()
        self._placed = False
        self._committed: dict[Lane, int] = {}
        # A rebalance waits for it, so what a fetch brings always belongs to the present lanes.
        self._fetching = asyncio.Lock()
        self._taking = True

    async def on_partitions_assigned(self, assigned: set[TP], generation_id: int = 0) -> None:
        await super().on_partitions_assigned(assigned, generation_id)
        self.lanes = {tp: Lane(tp.topic, tp.partition) for tp in assigned}
        self._placed = False
        self.assigned.set()

    async def on_partitions_revoked(self, revoked: set[TP]) -> None:
        async with self._fetching:
            self.assigned.clear()
        await self.finish_in_hand(_HANDOVER_WAIT_S)
        for lane in self.lanes.values():
            lane.revoked = True
        self.lanes, self._committed = {}, {}
        # Faust drops the events that wait for an agent, so nobody would make room for them.
        self._ahead = []
        self._has_room.set()

    def handled(self, batches: list[Batch]) -> None:
        self._ahead = [other for other in self._ahead if other is not batches]
        self._has_room.set()

    async def check_membership(self) -> None:
        try:
            await self.member.raise_pending_error()
        except errors.KafkaError as error:
            self._survive(error)

    async def stop_taking(self) -> None:
        async with self._fetching:
            self._taking = False

    async def finish_in_hand(self, patience_s: float) -> None:
        """Whatever is unfinished after that is delivered again, here or elsewhere."""
        for lane in self.lanes.values():
            lane.closing = True
        with suppress(TimeoutError):
            async with asyncio.timeout(patience_s):
                while not all(lane.is_idle for lane in self.lanes.values()):
                    await asyncio.sleep(0.02)
        await self.commit()

    async def commit(self, topics: Any = None, start_new_transaction: bool = True) -> bool:
        due = {
            lane: offset
            for lane in self.lanes.values()
            if (offset := lane.committable()) is not None and offset != self._committed.get(lane)
        }
        if not due:
            return False
        commits = [Commit(lane.last_finished, due[lane]) for lane in due if lane.last_finished]
        try:
            await self.member.commit(due)
        except (errors.KafkaError, TimeoutError) as error:
            # Stock Faust crashes here. The next commit covers this one.
            log.debug("Offsets were not committed: %s", type(error).__name__)
            return False
        self._committed.update(due)
        for commit in commits:
            self._app.commits[commit.last.lane.topic_name, commit.last.lane.partition] = commit
        return True

    async def _drain_messages(self, fetcher: Any) -> None:
        while self._taking:
            while len(self._ahead) >= _FETCHES_AHEAD:
                self._has_room.clear()
                await self._has_room.wait()
            await self.assigned.wait()
            try:
                await (self._deliver() if self._placed else self._place())
            except errors.KafkaError as error:
                self._survive(error)
                await asyncio.sleep(0.5)

    async def _place(self) -> None:
        """aiokafka starts at the committed offsets, and where they have expired, at the first."""
        lanes = self.lanes
        lost = await self.member.without_offsets(lanes.values())
        offsets = await self._app.resume(lost) if lost else {}
        async with self._fetching:
            if self.lanes is lanes and self.assigned.is_set():
                await self.member.seek(offsets)
                self._placed = True

    async def _deliver(self) -> None:
        async with self._fetching:
            may_fetch = self._taking and self.assigned.is_set() and self._placed
            if may_fetch and (fetched := await self.member.fetch()):
                batches = [self.lanes[TP(*tp)].take(records) for tp, records in fetched.items()]
                tp = TP(*next(iter(fetched)))
                message = self._to_message(tp, batches[0].records[-1])
                message.value = batches  # pyright: ignore[reportAttributeAccessIssue]
                self._ahead.append(batches)
                await self.callback(message)

    def _survive(self, error: errors.KafkaError) -> None:
        if isinstance(error, _DENIED):
            raise UserError(
                f"Kafka does not let this login read as the group {self.app.conf.id} "
                f"({type(error).__name__}). Grant Read on that group and on its topics."
            ) from None
        # With this one, aiokafka has stepped over a record.
        if isinstance(error, errors.RecordTooLargeError):
            raise error
        log.warning("Reading from Kafka failed (%s); trying again.", type(error).__name__)

    @property
    def _app(self) -> "BatchApp":
        assert isinstance(self.app, BatchApp)
        return self.app

    @property
    def member(self) -> Member:
        return Member(self._thread._ensure_consumer(), self._thread.thread_loop)

    def _new_consumer_thread(self) -> ConsumerThread:
        return ConsumerThread(self, loop=self.loop, beacon=self.beacon)

    def track_message(self, message: Any) -> None:
        """Faust's own acknowledgements count for nothing here."""

    def ack(self, message: Any) -> bool:
        return True

    def verify_event_path(self, now: float, tp: TP) -> None:
        """Faust's stall warnings go by those acknowledgements."""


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
    """One consumer group. Each event of `source` is a list of `Batch`."""

    logger = _faust_log

    class BootStrategy(faust.App.BootStrategy):  # pyright: ignore[reportIncompatibleVariableOverride]
        enable_kafka_producer = False

    def __init__(
        self, cluster: Cluster, group: str, topic_names: list[str], resume: Resume
    ) -> None:
        self.resume = resume
        # The latest for each partition.
        self.commits: dict[tuple[str, int], Commit] = {}
        super().__init__(
            group,
            broker=[f"kafka://{address}" for address in cluster.address.split(",")],
            broker_credentials=_credentials(cluster.login),
            ssl_context=cluster.login.get("ssl_context"),
            broker_client_id="vetoline",
            broker_session_timeout=SESSION_TIMEOUT_S,
            broker_heartbeat_interval=1,
            broker_commit_interval=0.5,
            # A role that waits for slow judges, or for the broker, must not lose its partitions.
            broker_max_poll_interval=24 * 3600,
            consumer_max_fetch_size=_FETCH_BYTES,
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

    @property
    def batch_consumer(self) -> BatchConsumer:
        assert isinstance(self.consumer, BatchConsumer)
        return self.consumer

    async def next_crash(self) -> BaseException:
        """Faust only notes a crash; its host has to act on it."""
        await self._crashed.wait()
        return self.crash_reason or RuntimeError("Faust stopped")

    def _create_directories(self) -> None:
        """They are for tables, and would litter the working directory."""

    async def _producer_flush(self, logger: Any) -> None:
        """Faust's producer is not used."""


def _credentials(login: dict[str, Any]) -> Any:
    if "sasl_mechanism" not in login:
        return None
    return faust.SASLCredentials(
        username=login["sasl_plain_username"],
        password=login["sasl_plain_password"],
        mechanism=login["sasl_mechanism"],
        ssl_context=login.get("ssl_context"),
    )
