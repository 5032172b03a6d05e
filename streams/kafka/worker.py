"""Runs roles as Faust agents in one process, until it is told to stop or one of them fails."""

import asyncio
import logging
from collections import Counter
from collections.abc import AsyncIterable, Coroutine, Sequence
from importlib import import_module
from typing import Any

from .batches import BatchApp
from .cluster import Cluster
from .lanes import Batch
from .log import KafkaLog
from .publisher import Publisher
from .roles import ROLES
from .roles.base import Context, Options, Role
from .topics import Layout

log = logging.getLogger(__name__)

# On a stop, work in hand gets this long. What is left is delivered again.
DRAIN_S = 20
_TICK_S = 0.25


class Worker:
    def __init__(
        self, cluster: Cluster, layout: Layout, role_names: Sequence[str], options: Options
    ) -> None:
        self._tasks: set[asyncio.Task[None]] = set()
        self._failure: asyncio.Future[BaseException] = asyncio.get_running_loop().create_future()
        self.context = Context(
            options, Publisher(cluster, layout), KafkaLog(cluster, layout), self._spawn, Counter()
        )
        self.roles = [r for name in role_names for r in _role_class(name).groups(self.context)]
        self.apps = {
            role: BatchApp(cluster, f"{cluster.prefix}.{role.name}", role.topic_names())
            for role in self.roles
        }
        self.ready = asyncio.Event()
        self.stopping = self.context.stopping

    async def run(self, stop: asyncio.Event) -> None:
        """Drains and returns once `stop` is set. Raises what a role raised."""
        async with self.context.publisher:
            self._spawn(self._start())
            asked = asyncio.ensure_future(stop.wait())
            try:
                await asyncio.wait([asked, self._failure], return_when=asyncio.FIRST_COMPLETED)
                self.stopping.set()
                if self.ready.is_set() and not self._failure.done():
                    await asyncio.gather(*(_drain(app) for app in self.apps.values()))
                failure = self._failure.result() if self._failure.done() else None
            finally:
                asked.cancel()
                await self._stop()
        if failure:
            raise failure

    async def _start(self) -> None:
        await asyncio.gather(*(role.start() for role in self.roles))
        for role, app in self.apps.items():
            self._attach(role, app)
        await asyncio.gather(*(app.start() for app in self.apps.values()))
        await asyncio.gather(*(app.batch_consumer.assigned.wait() for app in self.apps.values()))
        self.ready.set()

    def _attach(self, role: Role, app: BatchApp) -> None:
        turn = asyncio.Lock()

        async def agent(fetches: AsyncIterable[list[Batch]]) -> None:
            async for batches in fetches:
                try:
                    async with turn:
                        if ours := [batch for batch in batches if not batch.lane.revoked]:
                            await role.handle(ours)
                except Exception as error:
                    # Faust would restart the agent, which would go on past these records.
                    self._fail(error)
                    await asyncio.Future()
                app.batch_consumer.room.release()

        async def tick() -> None:
            while True:
                await asyncio.sleep(_TICK_S)
                async with turn:
                    await role.tick(list(app.batch_consumer.lanes.values()))

        async def watch() -> None:
            self._fail(await app.next_crash())

        app.agent(app.source, name=role.name)(agent)
        self._spawn(tick())
        self._spawn(watch())

    async def _stop(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        await asyncio.gather(*(app.stop() for app in self.apps.values() if app.started))
        await asyncio.gather(*(role.stop() for role in self.roles))

    def _spawn(self, work: Coroutine[Any, Any, None]) -> None:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._reap)

    def _reap(self, task: asyncio.Task[None]) -> None:
        self._tasks.discard(task)
        if not task.cancelled() and (error := task.exception()):
            self._fail(error)

    def _fail(self, error: BaseException) -> None:
        if not self._failure.done():
            self._failure.set_result(error)


async def _drain(app: BatchApp) -> None:
    await app.batch_consumer.stop_taking()
    await app.batch_consumer.finish_in_hand(DRAIN_S)


def _role_class(name: str) -> type[Role]:
    module, _, class_name = ROLES[name].partition(":")
    return getattr(import_module(f".roles.{module}", __package__), class_name)
