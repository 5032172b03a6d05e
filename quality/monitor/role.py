"""The `monitor` role: watches `dispositions`, sends sentinels, and writes `alerts`.

Rates need all partitions at once, so there is one monitor at a time: the worker that its group
gives partition 0 of `alerts`. The others stand by.
"""

import asyncio
from collections.abc import Collection, Iterator
from contextlib import suppress

from prometheus_client import CollectorRegistry, Metric

from ...schemas.topics import Topic
from ...streams.kafka.assignments import Assignment, Batch
from ...streams.kafka.cluster import BrokerAway
from ...streams.kafka.log import once_reachable
from ...streams.kafka.roles.base import Context, Role
from ..freezes import alert_history
from .counters import DecisionCounters
from .gauges import queue_gauges, shift_gauges
from .monitoring import Shift
from .queues import Queues

_QUEUES_INTERVAL_S = 15


class Monitor(Role):
    name = "monitor"
    topics = (Topic.ALERTS,)

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._contract = context.options.contract()
        self._registry = CollectorRegistry()
        self._counters = DecisionCounters(self._contract, self._registry)
        self._queues = Queues()
        self._shift: Shift | None = None
        self._is_scraped = False

    async def start(self) -> None:
        self.context.spawn(self._keep_queues())

    async def handle(self, batches: list[Batch]) -> None:
        """People's freezes and lifts. A shift that begins later reads them all for itself."""
        for batch in batches:
            alerts = [alert for _, alert in await self.decode(batch, Topic.ALERTS)]
            if self._shift:
                self._shift.history.add(alerts)
            batch.finish()

    async def tick(self, assignments: Collection[Assignment]) -> None:
        assignment = next(
            (one for one in assignments if one.partition == 0 and not one.revoked), None
        )
        if assignment and self._shift is None:
            context = self.context
            history = await once_reachable(lambda: alert_history(context.log))
            self._shift = Shift(
                self._contract, context.log, context.publisher, history, self._counters
            )
            context.spawn(self._work(self._shift, assignment))

    async def stop(self) -> None:
        self._queues.close()

    def metrics(self) -> Iterator[Metric]:
        self._is_scraped = True
        yield from self._registry.collect()
        if self._shift:
            yield from shift_gauges(self._shift)
            yield from queue_gauges(self._queues, [g.name for g in self._contract.graders])

    async def _work(self, shift: Shift, assignment: Assignment) -> None:
        try:
            await shift.run(assignment)
        except BrokerAway:
            await asyncio.sleep(1)
        finally:
            self._shift = None

    async def _keep_queues(self) -> None:
        """They are only for metrics, and take a reading of every review there has been."""
        while True:
            while not (self._shift and self._is_scraped):
                await asyncio.sleep(0.5)
            with suppress(BrokerAway):
                await self._queues.catch_up(self.context.log)
            await asyncio.sleep(_QUEUES_INTERVAL_S)
