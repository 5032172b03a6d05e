"""Indexes a large backlog of text in a process of its own, while the read model catches up.

It only saves time: the console indexes whatever this process leaves undone.
"""

import asyncio
import gc
import multiprocessing
import signal
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, closing, suppress
from multiprocessing.connection import Connection
from pathlib import Path

from ..analytics.cache import Extent
from ..analytics.cases import TIME_SHIFT, number_at
from ..analytics.model import ReadModel, ignore_progress
from ..schemas.errors import UserError
from ..schemas.topics import Topic
from ..streams import sqlite
from ..streams.log import Entry, Log
from .text_index import TextIndex

# It is sent to the other process, so it cannot be a lambda.
OpenLog = Callable[[], AbstractAsyncContextManager[Log]]

_POLL_S = 0.1


class Indexer:
    def __init__(self, open_log: OpenLog, model: ReadModel) -> None:
        """The model's update must have begun, since the process reads as far as that does."""
        context = multiprocessing.get_context("spawn")
        theirs, self._pipe = context.Pipe(duplex=False)
        known = open_log, model.cache.folder, model.extents
        self._process = context.Process(target=_index, args=(theirs, *known), daemon=True)
        with theirs:
            self._process.start()

    def goes_on(self) -> bool:
        """Tell the process that the model's update has ended. Returns whether it still runs."""
        with suppress(OSError), self._pipe:
            self._pipe.send(True)
        return self._process.is_alive()

    def stop(self) -> None:
        self._process.terminate()
        self._process.join()


class _TrailingIndex(TextIndex):
    """Waits for the model to number each case, and so follows just behind it."""

    def __init__(self, model: ReadModel, pipe: Connection) -> None:
        super().__init__(model)
        self._pipe, self._is_model_whole = pipe, False

    def _add_cases(self, entries: Sequence[Entry]) -> None:
        wanted = {(number_at(x.received_at) >> TIME_SHIFT, x.case_key) for _, _, x in entries}
        while not self._is_model_whole:
            numbered = self._model.numbers_of({key for _, key in wanted})
            if wanted <= {(number >> TIME_SHIFT, key) for number, key in numbered}:
                break
            # It raises EOFError if the console has died.
            self._is_model_whole = self._pipe.poll(_POLL_S) and self._pipe.recv()
        super()._add_cases(entries)


def _index(
    pipe: Connection, open_log: OpenLog, folder: Path, extents: Mapping[Topic, Extent]
) -> None:
    async def index() -> None:
        async with open_log() as log:
            model = ReadModel(folder)
            await model.look_at(log)
            # It is read without its lock, which the console holds.
            model.cache.database, model.extents = sqlite.connect(model.cache.path), extents
            with closing(_TrailingIndex(model, pipe)) as texts:
                await texts.update(log, ignore_progress)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    gc.set_threshold(50_000)
    with suppress(EOFError, UserError):
        asyncio.run(index())
