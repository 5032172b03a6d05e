"""Keeps the read model and the text index up with the log, for as long as the console runs."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import suppress

from ..analytics.freezes import FreezeReason, freeze_reasons
from ..analytics.model import ReadModel
from ..schemas.errors import UserError
from ..schemas.topics import Topic
from ..streams.log import Log
from .indexer import Indexer, OpenLog
from .text_index import TextIndex

logger = logging.getLogger(__name__)

_POLL_S = 1
_WAIT_POLL_S = 0.05
# Fewer cases are indexed in less time than another process takes to start.
_INDEXER_CASES_MIN = 20_000


class Follower:
    def __init__(self, open_log: OpenLog, model: ReadModel, texts: TextIndex) -> None:
        self.open_log = open_log
        self.model, self.texts = model, texts
        self.log: Log | None = None
        # Why the log cannot be read, while that lasts.
        self.problem: str | None = None
        # The read model comes first, so counts are whole before the text is.
        self.has_counts = self.is_caught_up = False
        self.freezes: list[FreezeReason] = []
        # It rises with each change, which tells an open page to fetch itself again.
        self.version = 0
        self._is_awaited = asyncio.Event()
        self._indexer: Indexer | None = None

    def progress(self) -> float:
        """The share of the decisions and the cases that has been read."""
        caches = {Topic.DISPOSITIONS: self.model.cache, Topic.CASES: self.texts.cache}
        read = sum(sum(cache.read_to(topic).values()) for topic, cache in caches.items())
        held = (one for topic in caches for one in self.model.extents.get(topic, {}).values())
        return min(1, read / max(1, sum(one.stop for one in held)))

    async def run(self) -> None:
        """It ends only with a bug. Pages are served from the caches while the log is away."""
        while True:
            try:
                await self._follow()
            except UserError as error:
                if self.problem != str(error):
                    logger.warning("%s", error)
                self.problem = str(error)
            finally:
                if self._indexer:
                    self._indexer.stop()
                self._indexer = None
            self.log, self.is_caught_up, self.version = None, False, self.version + 1
            await asyncio.sleep(_POLL_S if self.problem else 0)

    async def wait_for(self, condition: Callable[[], object], timeout_s: float = 5) -> None:
        """Update without pause until the condition holds, so that a page shows its own write."""
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout_s):
                while not condition():
                    self._is_awaited.set()
                    await asyncio.sleep(_WAIT_POLL_S)

    async def _follow(self) -> None:
        """It returns when the store has a new run, or has been replaced."""
        async with self.open_log() as log:
            self.log, opened = log, (log.run, await log.identity())
            await self.texts.open()
            while True:
                await self._update(log)
                with suppress(TimeoutError):
                    async with asyncio.timeout(_POLL_S):
                        await self._is_awaited.wait()
                self._is_awaited.clear()
                if log.host == "store" and not log.is_archive:
                    # Opening a store is also what expires its overrides.
                    async with self.open_log() as fresh:
                        if (fresh.run, await fresh.identity()) != opened:
                            return

    async def _update(self, log: Log) -> None:
        model = self.model
        before = (model.extents, self.freezes, self.is_caught_up)
        self.has_counts = False
        async with model.updated(log, self._note_progress):
            self.problem, self.has_counts = None, True
        self.freezes = await freeze_reasons(log, model.alerts, model.deployments.sentinels)
        self._start_indexer()
        if self._indexer and self._indexer.goes_on():
            self.is_caught_up, self.version = False, self.version + 1
            return
        await self.texts.update(log, self._note_progress)
        self.is_caught_up, self._indexer = True, None
        self.version += before != (model.extents, self.freezes, True)

    def _start_indexer(self) -> None:
        if not self._indexer and self.texts.backlog() >= _INDEXER_CASES_MIN:
            self._indexer = Indexer(self.open_log, self.model)

    def _note_progress(self, records: int) -> None:
        if records and not self.has_counts:
            self._start_indexer()
        if self.progress() < 1:
            self.is_caught_up, self.version = False, self.version + 1
