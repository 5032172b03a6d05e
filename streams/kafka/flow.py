"""What one consumer group fetches, holds and commits, across rebalances and outages."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress

from aiokafka import errors

from ...schemas.errors import UserError
from .assignments import Assignment, Commit, RecordBatch
from .member import Member

log = logging.getLogger(__name__)

# One fetch with the agent and one ready for it. That is all the read-ahead there is.
_FETCHES_AHEAD = 2
_HANDOVER_WAIT_S = 3
_DENIED = (errors.TopicAuthorizationFailedError, errors.GroupAuthorizationFailedError)

# A topic's name, and a partition of it.
Place = tuple[str, int]
# Gives start offsets for partitions in which the group has none. The rest start at the beginning.
Resume = Callable[[list[Assignment]], Awaitable[dict[Assignment, int]]]


class Flow:
    # Set when its app has connected.
    member: Member

    def __init__(self, group: str, resume: Resume) -> None:
        self.group = group
        self.assignments: dict[Place, Assignment] = {}
        self.assigned = asyncio.Event()
        # The latest for each partition.
        self.commits: dict[Place, Commit] = {}
        self._resume = resume
        self._ahead: list[list[RecordBatch]] = []
        self._has_room = asyncio.Event()
        self._has_sought = False
        self._committed: dict[Assignment, int] = {}
        # A rebalance waits for it, so a fetch always belongs to the current assignments.
        self._fetching = asyncio.Lock()
        self._taking = True

    def assign(self, places: Iterable[Place]) -> None:
        self.assignments = {place: Assignment(*place) for place in places}
        self._has_sought = False
        self.assigned.set()

    async def revoke(self) -> None:
        async with self._fetching:
            self.assigned.clear()
        await self.finish_in_flight(_HANDOVER_WAIT_S)
        for assignment in self.assignments.values():
            assignment.revoked = True
        self.assignments, self._committed = {}, {}
        # Faust drops the events that wait for an agent, so nobody would make room for them.
        self._ahead = []
        self._has_room.set()

    async def run(self, deliver: Callable[[list[RecordBatch]], Awaitable[None]]) -> None:
        """Delivers each fetch. Call `handled` with it, to make room for another."""
        while self._taking:
            while len(self._ahead) >= _FETCHES_AHEAD:
                self._has_room.clear()
                await self._has_room.wait()
            await self.assigned.wait()
            try:
                await (self._fetch(deliver) if self._has_sought else self._seek_start())
            except errors.KafkaError as error:
                self._survive(error)
                await asyncio.sleep(0.5)

    def handled(self, batches: list[RecordBatch]) -> None:
        self._ahead = [other for other in self._ahead if other is not batches]
        self._has_room.set()

    async def check_membership(self) -> None:
        try:
            await self.member.raise_pending_error()
        except errors.KafkaError as error:
            self._survive(error)

    async def stop_taking(self) -> None:
        async with self._fetching:
            self._taking = False

    async def finish_in_flight(self, patience_s: float) -> None:
        """Wait up to `patience_s` for open batches, and commit. The rest are delivered again."""
        for assignment in self.assignments.values():
            assignment.closing = True
        with suppress(TimeoutError):
            async with asyncio.timeout(patience_s):
                while not all(assignment.is_idle for assignment in self.assignments.values()):
                    await asyncio.sleep(0.02)
        await self.commit()

    async def commit(self) -> bool:
        due = {
            assignment: offset
            for assignment in self.assignments.values()
            if (offset := assignment.committable()) is not None
            and offset != self._committed.get(assignment)
        }
        if not due:
            return False
        commits = {
            place: Commit(assignment.last_finished, due[assignment])
            for place, assignment in self.assignments.items()
            if assignment in due and assignment.last_finished
        }
        try:
            await self.member.commit(due)
        except (errors.KafkaError, TimeoutError) as error:
            # Stock Faust crashes here. The next commit covers this one.
            log.debug("Offsets were not committed: %s", type(error).__name__)
            return False
        self._committed.update(due)
        self.commits.update(commits)
        return True

    async def _seek_start(self) -> None:
        """Seek where the group's offsets have expired, or aiokafka would start from the first."""
        assignments = self.assignments
        committed = await self.member.committed(assignments.values())
        lost = [assignment for assignment in assignments.values() if assignment not in committed]
        offsets = await self._resume(lost) if lost else {}
        for assignment, offset in (committed | offsets).items():
            assignment.read_to = offset
        async with self._fetching:
            if self.assignments is assignments and self.assigned.is_set():
                await self.member.seek(offsets)
                self._has_sought = True

    async def _fetch(self, deliver: Callable[[list[RecordBatch]], Awaitable[None]]) -> None:
        async with self._fetching:
            may_fetch = self._taking and self.assigned.is_set() and self._has_sought
            if may_fetch and (fetched := await self.member.fetch()):
                taken = (
                    self.assignments[place].take_range(some, some.start, some.end)
                    for place, some in fetched.items()
                )
                if batches := [batch for batch in taken if batch]:
                    self._ahead.append(batches)
                    await deliver(batches)

    def _survive(self, error: errors.KafkaError) -> None:
        if isinstance(error, _DENIED):
            raise UserError(
                f"Kafka does not let this login read as the group {self.group} "
                f"({type(error).__name__}). Grant Read on that group and on its topics."
            ) from None
        # With this one, aiokafka has stepped over a record.
        if isinstance(error, errors.RecordTooLargeError):
            raise error
        log.warning("Reading from Kafka failed (%s); trying again.", type(error).__name__)
