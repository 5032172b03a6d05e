"""The aiokafka consumer inside a Faust app, and all that is asked of its private parts.

Faust runs it in a thread, so that heartbeats go on while a role computes.
"""

import asyncio
from collections.abc import Collection, Coroutine, Mapping
from contextlib import suppress
from typing import Any, TypeVar

from aiokafka import OffsetAndMetadata, TopicPartition, errors

from .assignments import Assignment
from .fetching import Fetched, fetch

T = TypeVar("T")

_FETCH_TIMEOUT_MS = 250
_COMMIT_TIMEOUT_S = 5
_PROBE_TIMEOUT_S = 2


class Member:
    """One member of a consumer group. Its methods are for the worker's own loop."""

    def __init__(self, consumer: Any, loop: asyncio.AbstractEventLoop) -> None:
        self._consumer = consumer
        self._loop = loop

    async def fetch(self) -> Fetched:
        return await self._in_thread(fetch(self._consumer, (), _FETCH_TIMEOUT_MS))

    async def commit(self, offsets: Mapping[Assignment, int]) -> None:
        coordinator = self._consumer._coordinator
        wanted = {_tp(assignment): OffsetAndMetadata(at, "") for assignment, at in offsets.items()}

        # aiokafka's own shields the request, whose failure after our timeout logs a traceback.
        async def commit() -> None:
            while True:
                await coordinator.ensure_coordinator_known()
                try:
                    return await coordinator._do_commit_offsets(None, wanted)
                except errors.KafkaError as error:
                    if not error.retriable:
                        raise
                await asyncio.sleep(0.1)

        await asyncio.wait_for(self._in_thread(commit()), _COMMIT_TIMEOUT_S)

    async def committed(self, assignments: Collection[Assignment]) -> dict[Assignment, int]:
        """It lacks those in which the group has never committed, or whose offset has expired."""
        wanted = {_tp(assignment): assignment for assignment in assignments}
        known = await self._in_thread(
            self._consumer._coordinator.fetch_committed_offsets([*wanted])
        )
        return {wanted[tp]: at.offset for tp, at in known.items() if at.offset >= 0}

    async def seek(self, offsets: Mapping[Assignment, int]) -> None:
        async def seek() -> None:
            for assignment, offset in offsets.items():
                self._consumer.seek(_tp(assignment), offset)

        await self._in_thread(seek())

    async def count_unfetched(self, assignments: Collection[Assignment]) -> bool:
        """False if a broker did not answer, or the partitions have been taken away."""

        async def count() -> bool:
            with suppress(errors.KafkaError):
                ends = await self._consumer.end_offsets([*map(_tp, assignments)])
                for assignment in assignments:
                    position = await self._consumer.position(_tp(assignment))
                    assignment.unfetched = max(0, ends[_tp(assignment)] - position)
                return True
            return False

        return not assignments or bool(await self._within(_PROBE_TIMEOUT_S, count()))

    async def live_brokers(self) -> set[int]:
        """The ids of those that the cluster counts on. There are none if no broker answers."""

        async def probe() -> set[int]:
            client = self._consumer._client
            answered = await client.force_metadata_update()
            return {broker.nodeId for broker in client.cluster.brokers()} if answered else set()

        return await self._within(_PROBE_TIMEOUT_S, probe()) or set()

    async def raise_pending_error(self) -> None:
        """After an error aiokafka stays out of the group until someone has taken that error."""

        async def check() -> None:
            coordinator = self._consumer._coordinator
            for task in (coordinator._coordination_task, self._consumer._fetcher.error_future):
                if task.done():
                    raise RuntimeError("The Kafka client has stopped.") from task.exception()
            coordinator.check_errors()

        await self._in_thread(check())

    async def _within(self, timeout_s: float, call: Coroutine[Any, Any, T]) -> T | None:
        """Run the call with a timeout inside the consumer's thread, so no result is dropped."""

        async def timed() -> T | None:
            with suppress(TimeoutError):
                async with asyncio.timeout(timeout_s):
                    return await call
            return None

        return await self._in_thread(timed())

    async def _in_thread(self, call: Coroutine[Any, Any, T]) -> T:
        return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(call, self._loop))


def _tp(assignment: Assignment) -> TopicPartition:
    return TopicPartition(assignment.topic_name, assignment.partition)
