"""Runs async work from a plain call, even in a notebook, whose own loop is running."""

import asyncio
from collections.abc import Coroutine
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

T = TypeVar("T")


def finished(work: Coroutine[Any, Any, T]) -> T:
    begun: Future[asyncio.Task[T]] = Future()

    async def run() -> T:
        begun.set_result(task := asyncio.create_task(work))
        return await task

    with ThreadPoolExecutor(1) as thread:
        running = thread.submit(asyncio.run, run())
        try:
            return running.result()
        except KeyboardInterrupt:
            # Otherwise the judges would go on being called, and paid, behind the prompt.
            task = begun.result()
            task.get_loop().call_soon_threadsafe(task.cancel)
            raise
