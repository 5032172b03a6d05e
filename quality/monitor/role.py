"""The `monitor` role: watches `dispositions`, sends sentinels, and writes `alerts`. It also
writes the reviews that feedback and labels call for, which likewise need just one writer.

Rates need all partitions at once, so there is one monitor at a time: the worker that its group
gives partition 0 of `alerts`. The others stand by.
"""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Collection, Iterator
from contextlib import aclosing, closing
from pathlib import Path

from prometheus_client import CollectorRegistry, Metric

from ...analytics.alerts import AlertHistory
from ...analytics.cache import cache_folder
from ...analytics.model import model_of
from ...review.feedback_route import follow_feedback
from ...review.withdrawals import follow_labels
from ...schemas.errors import UserError
from ...schemas.topics import Topic
from ...streams.kafka.assignments import Assignment, RecordBatch
from ...streams.kafka.cluster import BrokerAway, once_reachable
from ...streams.kafka.log import KafkaLog
from ...streams.kafka.roles.base import Context, Role
from .counters import DecisionCounters
from .gauges import monitor_gauges, review_gauges
from .monitoring import ActiveMonitor

log = logging.getLogger(__name__)

_GAUGES_INTERVAL_S = 15


class Monitor(Role):
    name = "monitor"
    topics = (Topic.ALERTS,)

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._contract = context.options.contract()
        self._registry = CollectorRegistry()
        self._counters = DecisionCounters(self._contract, self._registry)
        self._review_gauges: list[Metric] = []
        self._active: ActiveMonitor | None = None
        self._is_scraped = False

    async def start(self) -> None:
        self.context.spawn(self._keep_review_gauges())
        self.context.spawn(self._keep_reviews(follow_feedback))
        self.context.spawn(self._keep_reviews(follow_labels))

    async def handle(self, batches: list[RecordBatch]) -> None:
        """Take in people's freezes and lifts. A monitor that starts later reads them all itself."""
        for batch in batches:
            alerts = [alert for _, alert in await self.decode(batch, Topic.ALERTS)]
            if self._active:
                self._active.history.add(alerts)
            batch.finish()

    async def tick(self, assignments: Collection[Assignment]) -> None:
        assignment = next(
            (one for one in assignments if one.partition == 0 and not one.revoked), None
        )
        if assignment and self._active is None:
            context = self.context
            history = await once_reachable(lambda: AlertHistory.of(context.log))
            self._active = ActiveMonitor(
                self._contract, context.log, context.publisher, history, self._counters
            )
            context.spawn(self._work(self._active, assignment))

    def metrics(self) -> Iterator[Metric]:
        self._is_scraped = True
        yield from self._registry.collect()
        if self._active:
            yield from monitor_gauges(self._active)
            yield from self._review_gauges

    async def _work(self, monitor: ActiveMonitor, assignment: Assignment) -> None:
        try:
            await monitor.run(assignment)
        except BrokerAway:
            await asyncio.sleep(1)
        finally:
            self._active = None

    async def _keep_review_gauges(self) -> None:
        """These gauges need the read model, which is kept only once the metrics are scraped."""
        with cache_folder(self.context.log, self.context.options.folder) as folder:
            while True:
                while not (self._active and self._is_scraped):
                    await asyncio.sleep(0.5)
                try:
                    await self._update_review_gauges(folder)
                except UserError as error:
                    self._review_gauges = []
                    log.warning("The gauges of queues and appeals are unknown: %s", error)
                await asyncio.sleep(_GAUGES_INTERVAL_S)

    async def _keep_reviews(self, follow: Callable[..., Awaitable[None]]) -> None:
        # A log of its own, since the worker's is never closed and this one writes.
        kafka = KafkaLog(self.context.log.cluster, self.context.log.layout)
        async with aclosing(kafka):
            with cache_folder(kafka, self.context.options.folder) as folder:
                while True:
                    while not self._active:
                        await asyncio.sleep(0.5)
                    try:
                        await follow(kafka, folder, lambda: self._active)
                    except UserError as error:
                        log.warning("Reviews for feedback and labels must wait: %s", error)
                        await asyncio.sleep(_GAUGES_INTERVAL_S)

    async def _update_review_gauges(self, folder: Path) -> None:
        kafka, graders = self.context.log, [grader.name for grader in self._contract.graders]
        with closing(await model_of(kafka, folder)) as model:
            async with model.updated(kafka, pending=False):
                self._review_gauges = list(review_gauges(model, graders))
