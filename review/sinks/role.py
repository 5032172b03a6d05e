"""The `sinks` role: `reviews`, `dispositions` and `alerts` to other tools, and their labels back.

Each topic of each sink has a consumer group. So no sink waits for another, and an alert never
waits behind the flood of reviews that it is about.
"""

import asyncio
import logging
from collections.abc import Collection, Sequence
from time import monotonic
from typing import Any

from ...schemas import times
from ...schemas.cases import dead_letter
from ...schemas.errors import UserError
from ...schemas.jsontext import dumps
from ...schemas.labels import Label
from ...schemas.topics import Topic
from ...streams.kafka.assignments import Assignment, RecordBatch
from ...streams.kafka.cluster import once_reachable
from ...streams.kafka.roles.base import Context, Options, Role
from ...streams.kafka.starts import set_start_offsets
from .base import LabelSource, Sent, Sink
from .delivery import Pause, as_held, deliver
from .loading import load_sinks
from .views import as_json

log = logging.getLogger(__name__)

_WAKE_S = 0.1


class _HandedOver(Exception):
    """The worker is stopping or has lost the partition. Whoever has it next sends the rest."""


class SinkRole(Role):
    @classmethod
    def check_options(cls, options: Options) -> None:
        _sinks_of(options)

    @classmethod
    def groups(cls, context: Context) -> list[Role]:
        sinks = _sinks_of(context.options)
        return [cls(context, sink, topic) for sink in sinks for topic in sink.topics]

    def __init__(self, context: Context, sink: Sink[Any], topic: Topic) -> None:
        super().__init__(context)
        self.name, self.topics = f"sinks.{sink.name}.{topic}", (topic,)
        self._sink, self._topic = sink, topic
        # Of all workers, the one that has partition 0 polls for labels.
        self._first_assignment: Assignment | None = None

    async def start(self) -> None:
        context, sink = self.context, self._sink
        group, (name,) = f"{context.log.cluster.prefix}.{self.name}", self.topic_names()
        count, history = context.log.layout[self._topic], sink.settings.history
        await set_start_offsets(context.log, context.publisher, group, name, count, history=history)
        await sink.start(context.log)
        if isinstance(sink, LabelSource):
            context.spawn(self._collect_labels(sink))

    async def handle(self, batches: list[RecordBatch]) -> None:
        await self.tick([batch.assignment for batch in batches])
        for batch in batches:
            try:
                await self._feed(batch)
            except _HandedOver:
                if batch.assignment.commit_limit is None:
                    batch.assignment.commit_limit = batch.records[0].offset
            batch.finish()

    async def tick(self, assignments: Collection[Assignment]) -> None:
        self._first_assignment = next(
            (one for one in assignments if one.partition == 0), self._first_assignment
        )

    async def stop(self) -> None:
        await self._sink.close()

    async def _feed(self, batch: RecordBatch) -> None:
        async def pause(seconds: float) -> None:
            until = monotonic() + seconds
            while not (self.context.stopping.is_set() or batch.assignment.revoked):
                if (left_s := until - monotonic()) <= 0:
                    return
                await asyncio.sleep(min(left_s, _WAKE_S))
            raise _HandedOver

        await pause(0)
        sink = self._sink
        taken = [entry for entry in await self.decode(batch, self._topic) if sink.takes(entry[1])]
        for first in range(0, len(taken), sink.batch_max):
            part = taken[first : first + sink.batch_max]
            batch.assignment.finish_before(batch, part[0][0])
            await pause(0)
            await self._deliver(batch.assignment, part, pause)

    async def _deliver(
        self, assignment: Assignment, part: Sequence[tuple[int, Sent]], pause: Pause
    ) -> None:
        letters, erased = [], await once_reachable(self.context.log.erased)
        records = [erased.applied_to(record) for _, record in part]
        refusals = await deliver(self._sink, records, pause, self.context.counts)
        for place, refusal in refusals.items():
            position = f"{assignment.topic_name}:{assignment.partition}:{part[place][0]}"
            payload = dumps(as_json(records[place]))
            letters.append(dead_letter(refusal, payload, position, self.name, times.now()))
        await self.publish_dead_letters(letters)

    async def _collect_labels(self, source: LabelSource) -> None:
        mask = self.context.options.contract().masker.value
        logged = _LoggedLabels(self.context)
        polled: list[Label] = []
        while True:
            if self._first_assignment is None or self._first_assignment.revoked:
                await asyncio.sleep(_WAKE_S)
                continue
            wait_s = source.poll_s
            try:
                polled += await source.poll(mask)
                new = await logged.without(polled)
                await self.publish(Topic.LABELS, new)
            except Exception as error:
                held = as_held(error)
                log.warning('The sink "%s" cannot fetch labels: %s.', self._sink.name, held)
                wait_s = max(wait_s, held.wait_s)
            else:
                self.context.counts["sink_labels", self._sink.settings.type] += len(new)
                polled = []
            await asyncio.sleep(wait_s)


def _sinks_of(options: Options) -> list[Sink[Any]]:
    if options.sinks_path is None:
        raise UserError("The role sinks needs a file that lists them. Name it with --sinks.")
    sinks = load_sinks(options.sinks_path, options.contract().file)
    for sink in sinks:
        sink.read_secrets()
    return sinks


class _LoggedLabels:
    """Drops labels that the log has. Time counts too, as a verdict changed back repeats its id."""

    def __init__(self, context: Context) -> None:
        self._log = context.log
        self._known: set[tuple[str, str]] = set()
        self._next: dict[int, int] = {}

    async def without(self, labels: Sequence[Label]) -> list[Label]:
        distinct = {(label.id, label.at): label for label in labels}
        if distinct.keys() - self._known:
            async for entries in self._log.read(Topic.LABELS, start=dict(self._next)):
                self._known.update((entry.record.id, entry.record.at) for entry in entries)
                self._next.update((entry.partition, entry.offset + 1) for entry in entries)
        return [label for key, label in distinct.items() if key not in self._known]
