"""Keeps the index up with the log, and starts afresh when it has become another log."""

import asyncio
import logging
import sqlite3
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, aclosing, suppress
from dataclasses import dataclass, field

from ..analytics.alerts import AlertHistory
from ..graders.loading import logged_masker
from ..graders.masking import Masker
from ..policy.file import Sampling
from ..policy.policy import Policy
from ..quality.deployments import Deployments
from ..quality.freezes import FreezeReason, alert_history, freeze_reasons
from ..schemas import times
from ..schemas.errors import UserError
from ..schemas.jsontext import as_text, digest
from ..schemas.records import Definition
from ..schemas.topics import Topic
from ..streams.embedded.log import StoreLog
from ..streams.log import Log, records_of
from ..streams.totals import has_screened
from .index import FORMAT, Index

log = logging.getLogger(__name__)

OpenLog = Callable[[], AbstractAsyncContextManager[Log]]

_TOPICS = (Topic.LABELS, Topic.DISPOSITIONS, Topic.CASES, Topic.JUDGE_REQUESTS, Topic.DEAD_LETTERS)
_REST_S = 0.002
_LOOK_AGAIN_S = 1
_LOOK_AGAIN_ON_KAFKA_S = 5


class _AnotherLog(Exception):
    pass


@dataclass
class Source:
    """The log that is open, and what has been defined in it."""

    log: Log
    definitions: dict[tuple[str, str], Definition] = field(default_factory=dict)
    policies: dict[str, Policy] = field(default_factory=dict)
    masker: Masker = field(default_factory=Masker)

    def define(self, definitions: list[Definition]) -> None:
        fresh = {(d.name, d.digest): d for d in definitions}
        if fresh != self.definitions:
            self.definitions, self.masker = fresh, logged_masker(definitions)
            self.policies = {
                d.digest: Policy.from_definition(d) for d in definitions if d.kind == "policy"
            }


class Follower:
    def __init__(self, open_log: OpenLog, index: Index) -> None:
        """`open_log` is called again and again. On a store, that is also what expires overrides."""
        self._open_log = open_log
        self.index = index
        self.source: Source | None = None
        # Why the log cannot be read, while that lasts.
        self.problem: str | None = None
        self.caught_up = asyncio.Event()
        self.alerts = AlertHistory()
        self.freezes: list[FreezeReason] = []
        # The one in force, if any output has been left out.
        self.sampling = Sampling()
        # It rises with each change, which tells an open page to fetch itself again.
        self.version = 0
        self._turn = asyncio.Lock()
        self._ends: dict[Topic, int] = {}

    def progress(self) -> float:
        read = sum(sum(self.index.marks(topic).values()) for topic in self._ends)
        return min(1, read / max(1, sum(self._ends.values())))

    async def run(self) -> None:
        """It ends only with a bug. Pages are served from the index while the log is away."""
        while True:
            try:
                await self._follow()
            except* _AnotherLog:
                self.index.forget()
            except* (UserError, sqlite3.OperationalError) as errors:
                if self.problem != (problem := str(errors.exceptions[0])):
                    log.warning("%s", problem)
                self.problem = problem
            self.source, self.version = None, self.version + 1
            self.caught_up.clear()
            await asyncio.sleep(_LOOK_AGAIN_S if self.problem else 0)

    async def wait_for(self, condition: Callable[[], object], timeout_s: float = 5) -> None:
        """So that the page after a write shows that write."""
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout_s):
                while not condition():
                    await asyncio.sleep(0.02)

    async def _follow(self) -> None:
        async with self._open_log() as opened:
            source = Source(opened)
            source.define(definitions := await records_of(opened, Topic.POLICIES))
            self.index.belong_to(identity := _identity(definitions))
            for topic in _TOPICS:
                ends = await _log_for(source, topic).ends(topic)
                if any(at > ends.get(part, 0) for part, at in self.index.marks(topic).items()):
                    raise _AnotherLog
                self._ends[topic] = sum(ends.values())
            await self._read_state(opened)
            self.source, self.problem = source, None
            async with asyncio.TaskGroup() as tasks:
                if not opened.is_archive:
                    tasks.create_task(self._watch(source, identity))
                # Labels first, so that a case that was settled never shows in a queue.
                await self._read(source, Topic.LABELS)
                await asyncio.wait([tasks.create_task(self._read(source, t)) for t in _TOPICS[1:]])
                self.caught_up.set()
                self.version += 1
                for topic in () if opened.is_archive else _TOPICS:
                    tasks.create_task(self._read(source, topic, follow=True))
                await asyncio.Event().wait()

    async def _read(self, source: Source, topic: Topic, follow: bool = False) -> None:
        marks = self.index.marks(topic)
        reading = _log_for(source, topic).read(topic, start=dict(marks), follow=follow)
        async with aclosing(reading):
            async for entries in reading:
                if not entries:
                    continue
                if any(entry.offset < marks.get(entry.partition, 0) for entry in entries):
                    raise _AnotherLog
                if topic is Topic.DISPOSITIONS and any(
                    entry.record.policy.digest not in source.policies for entry in entries
                ):
                    source.define(await records_of(source.log, Topic.POLICIES))
                async with self._turn:
                    self.index.take(topic, entries, source.masker, source.policies)
                    self.version += 1
                    # With every reader at rest, a request in hand runs to its end.
                    await asyncio.sleep(_REST_S)
                marks |= {entry.partition: entry.offset + 1 for entry in entries}

    async def _watch(self, source: Source, identity: str) -> None:
        on_store = isinstance(source.log, StoreLog)
        while True:
            await asyncio.sleep(_LOOK_AGAIN_S if on_store else _LOOK_AGAIN_ON_KAFKA_S)
            async with self._open_log() as fresh:
                definitions = await records_of(fresh, Topic.POLICIES)
                await self._read_state(fresh)
            if _identity(definitions) != identity:
                raise _AnotherLog
            source.define(definitions)

    async def _read_state(self, opened: Log) -> None:
        if await has_screened(opened):
            self.sampling = (await Deployments.of(opened)).sampling_at(times.now())
        else:
            self.sampling = Sampling()
        alerts, freezes = await alert_history(opened), await freeze_reasons(opened)
        if (alerts.logged, freezes) != (self.alerts.logged, self.freezes):
            self.alerts, self.freezes, self.version = alerts, freezes, self.version + 1


def _log_for(source: Source, topic: Topic) -> Log:
    return source.log.across_runs() if topic is Topic.LABELS else source.log


def _identity(definitions: list[Definition]) -> str:
    """The time of its first record tells a log from a new run, or from topics made again.

    The scans count too: when one is added, text that is already indexed must be masked for it.
    """
    scans = {d.digest for d in definitions if d.kind == "grader" and '_scan"' in as_text(d.body)}
    return digest([FORMAT, [(d.digest, d.at) for d in definitions[:1]], sorted(scans)])
