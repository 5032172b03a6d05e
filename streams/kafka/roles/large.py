"""Checks large cases in threads, so that one that takes seconds to scan holds up no other."""

import asyncio
import sys
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from ....schemas import jsontext
from ....schemas.records import Case
from ..assignments import RecordBatch

T = TypeVar("T")

# The slowest scan known, of near misses of phone numbers, takes about half a second for this much.
LARGE_BYTES = 64 * 1024
_THREADS_MAX = 4
_HELD_BYTES_MAX = 12 * 1024 * 1024
# After each read or write the loop waits this long for a thread to let go of the interpreter.
_SWITCH_INTERVAL_S = 0.0002
# Not the loop's own, which Kafka's connections need. Three roles may use them.
_threads = ThreadPoolExecutor(3 * _THREADS_MAX, "large-case")


async def in_thread(work: Coroutine[Any, Any, T]) -> T:
    sys.setswitchinterval(_SWITCH_INTERVAL_S)
    return await asyncio.wrap_future(_threads.submit(asyncio.run, work))


def size_of(case: Case) -> int:
    return len(jsontext.dumps([case.item, case.sample]))


class LargeCases:
    """`work` takes cases, and whether they are large, and returns when Kafka has its results."""

    def __init__(
        self,
        work: Callable[[list[Case], bool], Awaitable[object]],
        spawn: Callable[[Coroutine[Any, Any, None]], Any],
    ) -> None:
        self._work, self._spawn = work, spawn
        self._in_hand: dict[asyncio.Task[None], tuple[str, int]] = {}

    async def handle(self, cases: list[Case], batches: Sequence[RecordBatch]) -> None:
        """Returns once the small cases are done. The batches finish when the large ones are too."""
        records = (raw for batch in batches for raw in batch.records)
        small, apart = cases, []
        if self._in_hand or any(len(raw.value) > LARGE_BYTES for raw in records):
            small, late = [], {key for key, _ in self._in_hand.values()}
            for case in cases:
                # A case must not overtake the one that it replaces.
                if (size := size_of(case)) > LARGE_BYTES or case.replaces in late:
                    apart.append((case, size))
                    late.add(case.case_key)
                else:
                    small.append(case)
        await self._work(small, False)
        tasks = [await self._begin(case, size) for case, size in apart]

        async def finish() -> None:
            await asyncio.gather(*tasks)
            for batch in batches:
                batch.finish()

        self._spawn(finish()) if tasks else await finish()

    async def _begin(self, case: Case, size: int) -> asyncio.Task[None]:
        for task, (key, _) in self._in_hand.items():
            # A rebalance delivers it again.
            if key == case.case_key:
                return task
        while self._in_hand and (
            len(self._in_hand) >= _THREADS_MAX
            or size + sum(held for _, held in self._in_hand.values()) > _HELD_BYTES_MAX
        ):
            await asyncio.wait(self._in_hand, return_when=asyncio.FIRST_COMPLETED)
        earlier = [task for task, (key, _) in self._in_hand.items() if key == case.replaces]

        async def work() -> None:
            await asyncio.gather(*earlier)
            await self._work([case], True)

        task = self._spawn(work())
        self._in_hand[task] = case.case_key, size
        task.add_done_callback(self._in_hand.pop)
        return task
