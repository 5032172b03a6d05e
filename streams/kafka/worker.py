"""Runs roles as Faust agents in one process, until it is told to stop or one of them fails."""

import asyncio
import logging
import time
from collections import Counter
from collections.abc import AsyncIterable, Coroutine, Sequence
from functools import partial
from typing import Any, NamedTuple

from ..tasks import cancel_all
from .assignments import RecordBatch
from .batches import BatchApp
from .cluster import Cluster
from .flow import Flow
from .log import KafkaLog
from .losses import gaps_in, log_losses
from .positions import Positions
from .publisher import Publisher
from .roles.base import Context, Options, Role
from .topics import Layout

log = logging.getLogger(__name__)

# On a stop, work in flight gets this long. What is left is delivered again.
DRAIN_S = 20
_TICK_S = 0.25
_PROBE_INTERVAL_S = 1
# One probe can fail because this process, and not the broker, was held up.
_PROBES_OF_AN_OUTAGE = 2
_POSITIONS_INTERVAL_S = 5
_LEAVE_S = 5


class RoleState(NamedTuple):
    # Unix time at which it last finished some work, or had none waiting.
    progressed_at: float
    # The records of its partitions that it has not finished. It is about a second old, and
    # None while a broker does not say.
    lag: int | None
    # Only the resolver has any.
    open_cases: int
    partitions: int


class Worker:
    def __init__(
        self, cluster: Cluster, layout: Layout, roles: Sequence[type[Role]], options: Options
    ) -> None:
        self._tasks: set[asyncio.Task[None]] = set()
        self._failure: asyncio.Future[BaseException] = asyncio.get_running_loop().create_future()
        self.counts: Counter[tuple[str, str]] = Counter()
        publisher = Publisher(cluster, layout, counts=self.counts)
        self.context = Context(
            options, publisher, KafkaLog(cluster, layout), self._spawn, self.counts
        )
        self.roles = [group for role in roles for group in role.groups(self.context)]
        self._positions = Positions(self.context.log, self.context.publisher)
        self.apps: dict[Role, BatchApp] = {}
        for role in self.roles:
            group = f"{cluster.prefix}.{role.name}"
            resume = partial(self._positions.offsets, group)
            self.apps[role] = BatchApp(
                cluster, role.topic_names(), Flow(group, resume), role.client_id
            )
        # Set for as long as the broker does not answer.
        self.outage = asyncio.Event()
        self.ready = asyncio.Event()
        self._knows_lag: dict[Role, bool] = {}
        self.stopping = self.context.stopping

    def states(self) -> dict[str, RoleState]:
        """By the name of each role. It does no I/O, so it answers in an outage too."""
        states = {}
        for role, app in self.apps.items():
            assignments = app.flow.assignments.values()
            is_known = self._knows_lag.get(role) and app.flow.assigned.is_set()
            lag = sum(assignment.lag for assignment in assignments) if is_known else None
            states[role.name] = RoleState(
                role.progressed_at, lag, role.open_cases(assignments), len(assignments)
            )
        return states

    async def run(self, stop: asyncio.Event) -> None:
        """Drains and returns once `stop` is set. Raises what a role raised."""
        async with self.context.publisher:
            self._spawn(self._start())
            asked = asyncio.ensure_future(stop.wait())
            try:
                await asyncio.wait([asked, self._failure], return_when=asyncio.FIRST_COMPLETED)
                self.stopping.set()
                if self.ready.is_set() and not self._failure.done():
                    await self._unless_outage(self._drain())
                failure = self._failure.result() if self._failure.done() else None
            finally:
                asked.cancel()
                await self._stop()
        if failure:
            raise failure

    async def _start(self) -> None:
        await self._positions.require_same_partitions()
        await asyncio.gather(*(role.start() for role in self.roles))
        for role, app in self.apps.items():
            self._attach(role, app)
        await asyncio.gather(*(app.start() for app in self.apps.values()))
        self._spawn(self._watch_broker())
        self._spawn(self._keep_positions())
        await asyncio.gather(*(app.flow.assigned.wait() for app in self.apps.values()))
        self.ready.set()

    def _attach(self, role: Role, app: BatchApp) -> None:
        turn = asyncio.Lock()

        async def agent(fetches: AsyncIterable[list[RecordBatch]]) -> None:
            async for batches in fetches:
                try:
                    async with turn:
                        if ours := [batch for batch in batches if not batch.assignment.revoked]:
                            gaps = gaps_in(role.name, ours)
                            await log_losses(self.context.log, self.context.publisher, gaps)
                            await role.handle(ours)
                            role.progressed_at = time.time()
                except (Exception, asyncio.CancelledError) as error:
                    if app.should_stop:
                        raise
                    # Faust would restart the agent, which would go on past these records.
                    self._fail(error)
                    await asyncio.Future()
                app.flow.handled(batches)

        async def tick() -> None:
            while True:
                await asyncio.sleep(_TICK_S)
                async with turn:
                    await role.tick(list(app.flow.assignments.values()))

        async def watch() -> None:
            self._fail(await app.next_crash())

        app.agent(app.source, name=role.name)(agent)
        self._spawn(tick())
        self._spawn(watch())
        self._spawn(self._measure_lag(role, app))

    async def _measure_lag(self, role: Role, app: BatchApp) -> None:
        while True:
            await app.flow.assigned.wait()
            assignments = list(app.flow.assignments.values())
            is_counted = await app.flow.member.count_unfetched(assignments)
            self._knows_lag[role] = is_counted and not self.outage.is_set()
            if self._knows_lag[role] and not any(assignment.lag for assignment in assignments):
                role.progressed_at = time.time()
            await asyncio.sleep(_PROBE_INTERVAL_S)

    async def _watch_broker(self) -> None:
        flows = [app.flow for app in self.apps.values()]
        failures, answered_at, brokers = 0, time.monotonic(), set()
        while flows:
            await asyncio.sleep(_PROBE_INTERVAL_S)
            for flow in flows:
                await flow.check_membership()
            if live := await flows[0].member.live_brokers():
                for gone in sorted(brokers - live):
                    log.warning("Broker %d has left the cluster; going on with the others.", gone)
                brokers = live
                if self.outage.is_set():
                    log.info("Kafka is back after %.0f s.", time.monotonic() - answered_at)
                    self.outage.clear()
                failures, answered_at = 0, time.monotonic()
            elif (failures := failures + 1) == _PROBES_OF_AN_OUTAGE:
                log.warning("Kafka does not answer. Waiting for it; nothing is lost meanwhile.")
                self.outage.set()

    async def _keep_positions(self) -> None:
        while True:
            await asyncio.sleep(_POSITIONS_INTERVAL_S)
            await self._write_positions()

    async def _write_positions(self) -> None:
        await self._positions.write(
            (app.flow.group, commit)
            for app in self.apps.values()
            for commit in app.flow.commits.values()
        )

    async def _drain(self) -> None:
        async def drain(app: BatchApp) -> None:
            await app.flow.stop_taking()
            await app.flow.finish_in_flight(DRAIN_S)

        await asyncio.gather(*map(drain, self.apps.values()))
        await self._write_positions()

    async def _unless_outage(self, work: Coroutine[Any, Any, None]) -> None:
        """Wait for the work, unless the broker is away, since nothing can finish without it."""
        tasks = [self._spawn(work), asyncio.ensure_future(self.outage.wait())]
        await asyncio.wait([*tasks, self._failure], return_when=asyncio.FIRST_COMPLETED)
        for task in tasks:
            task.cancel()

    async def _stop(self) -> None:
        await cancel_all(self._tasks)
        if leaving := [asyncio.ensure_future(a.stop()) for a in self.apps.values() if a.started]:
            await asyncio.wait(leaving, timeout=_LEAVE_S)
        await asyncio.gather(*(role.stop() for role in self.roles))

    def _spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._reap)
        return task

    def _reap(self, task: asyncio.Task[None]) -> None:
        self._tasks.discard(task)
        if not task.cancelled() and (error := task.exception()):
            self._fail(error)

    def _fail(self, error: BaseException) -> None:
        if not self._failure.done():
            # Raised as it is, a stray cancellation would look like an orderly stop.
            stray = isinstance(error, asyncio.CancelledError)
            self._failure.set_result(RuntimeError("A role was cancelled.") if stray else error)
