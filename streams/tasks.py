"""Ends background tasks."""

import asyncio
from collections.abc import Iterable
from typing import Any

# Long enough for a task to close its connections.
_AGAIN_S = 2


async def cancel_all(tasks: Iterable[asyncio.Task[Any]], again_s: float = _AGAIN_S) -> None:
    """Returns once they have ended, and raises nothing of theirs.

    One request may not do. aiokafka, and `wait_for` in Python 3.11, lose a cancellation that comes
    just as what they wait for does.
    """
    tasks = list(tasks)
    ended = asyncio.gather(*tasks, return_exceptions=True)
    while not ended.done():
        for task in tasks:
            task.cancel()
        await asyncio.wait([ended], timeout=again_s)
