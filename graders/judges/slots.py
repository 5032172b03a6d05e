"""Shares an endpoint's connections among its judges, so that a slow one cannot hold them all."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Iterable, Iterator
from contextlib import contextmanager


class Slots:
    """Half of the slots are reserved for the judges in equal parts. Each other slot goes to the
    waiting judge that holds fewest."""

    def __init__(self, count: int, judges: Iterable[str]) -> None:
        self._free = count
        self._held = dict.fromkeys(judges, 0)
        self._reserved = max(1, count // (2 * len(self._held)))
        self._waiting: dict[str, deque[asyncio.Future[None]]] = {j: deque() for j in self._held}

    @contextmanager
    def claimed_by(self, judge: str) -> Iterator[Awaitable[None]]:
        """Await the result to have the slot, which is held until the block ends."""
        self._waiting[judge].append(granted := asyncio.get_running_loop().create_future())
        self._grant()
        try:
            yield granted
        finally:
            granted.cancel()
            if not granted.cancelled():
                self._held[judge] -= 1
                self._free += 1
                self._grant()

    def _grant(self) -> None:
        while self._free and (waiting := [j for j, queue in self._waiting.items() if queue]):
            judge = min(waiting, key=self._held.__getitem__)
            owed = sum(max(0, self._reserved - held) for held in self._held.values())
            if self._held[judge] >= self._reserved and self._free <= owed:
                return
            # It goes to the back, so that judges which hold equally many take turns.
            queue = self._waiting[judge] = self._waiting.pop(judge)
            if not (granted := queue.popleft()).cancelled():
                granted.set_result(None)
                self._held[judge] += 1
                self._free -= 1
