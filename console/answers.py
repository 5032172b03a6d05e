"""Answers slow questions, such as the gate's, in a thread, so that other pages still open."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Hashable
from concurrent.futures import Future
from pathlib import Path
from threading import Thread
from time import monotonic
from typing import Any, NamedTuple

from ..schemas import times
from ..schemas.errors import UserError
from ..schemas.times import Timestamp
from ..streams.log import Log
from .following import Follower

logger = logging.getLogger(__name__)

# It is given the log, and the folder of the read model.
Question = Callable[[Log, Path], Awaitable[Any]]

_KEPT_MAX = 8
# The gate also reads files, whose changes the log does not show.
_FRESH_S = 30
# A question locks the read model. A pause this many times as long lets the console keep up.
_PAUSE = 3


class TimedAnswer(NamedTuple):
    # The question's result, or the `UserError` that it raised.
    value: Any
    at: Timestamp
    # The follower's, when the question was asked.
    version: int
    # The read model's, which an erasure or a new run changes.
    generation: str | None
    ended: float
    took_s: float


class AnswerCache:
    def __init__(self, follower: Follower, folder: Path) -> None:
        self._follower, self._folder = follower, folder
        self._last: dict[Hashable, TimedAnswer] = {}
        self._one_at_a_time = asyncio.Lock()
        self._asking: dict[Hashable, asyncio.Task[None]] = {}

    def values(self) -> list[Any]:
        """The answers to the last few questions."""
        return [answer.value for answer in self._kept().values()]

    def is_current(self, answer: TimedAnswer) -> bool:
        return answer.version == self._follower.version and monotonic() < answer.ended + _FRESH_S

    def forget(self, key: Hashable) -> None:
        """Drop the answer, and any that is being worked out, so that the next is of the present."""
        self._last.pop(key, None)
        self._asking.pop(key, None)

    async def to(self, key: Hashable, question: Question, patience_s: float) -> TimedAnswer | None:
        """The latest answer, after a wait for a new one if one is due."""
        last = self._kept().get(key)
        is_due = not last or (
            not self.is_current(last) and monotonic() > last.ended + _PAUSE * last.took_s
        )
        if is_due and key not in self._asking:
            self._asking[key] = asyncio.create_task(self._ask(key, question))
        if asking := self._asking.get(key):
            await asyncio.wait([asking], timeout=patience_s)
        return self._kept().get(key)

    def _generation(self) -> str | None:
        return self._follower.model.cache.note("generation")

    def _kept(self) -> dict[Hashable, TimedAnswer]:
        """An old answer may do, but none that could quote text that has since been erased."""
        now = self._generation()
        self._last = {key: one for key, one in self._last.items() if one.generation == now}
        return self._last

    async def _ask(self, key: Hashable, question: Question) -> None:
        def is_forgotten() -> bool:
            return self._asking.get(key) is not asyncio.current_task()

        async with self._one_at_a_time:
            if is_forgotten():
                return
            asked, began = (times.now(), self._follower.version, self._generation()), monotonic()
            found: Future[Any] = Future()
            found.set_running_or_notify_cancel()
            # A daemon, so that Ctrl-C does not wait for it.
            Thread(target=lambda: found.set_result(self._answer(question)), daemon=True).start()
            value = await asyncio.wrap_future(found)
        if is_forgotten():
            return
        kept = [one for one in self._last.items() if one[0] != key][1 - _KEPT_MAX :]
        answer = TimedAnswer(value, *asked, monotonic(), monotonic() - began)
        self._last = {**dict(kept), key: answer}
        del self._asking[key]

    def _answer(self, question: Question) -> Any:
        async def asked() -> Any:
            async with self._follower.open_log() as log:
                return await question(log, self._folder)

        try:
            return asyncio.run(asked())
        except UserError as error:
            return error
        except Exception:
            logger.exception("A page's question failed.")
            return UserError("This could not be worked out. The console's output has the cause.")
