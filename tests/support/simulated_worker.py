"""One worker of the simulation: a real role, with a clock and a fate of its own."""

import asyncio
from collections import Counter
from contextvars import ContextVar

from vetoline.schemas.records import Grade
from vetoline.streams.kafka.assignments import Assignment
from vetoline.streams.kafka.roles.base import Context, Options
from vetoline.streams.kafka.roles.judges import Judges
from vetoline.streams.kafka.roles.resolver import ResolverRole

from .memory_broker import MemoryPublisher

clock_error_s = ContextVar("clock_error_s", default=0)


class SimulatedWorker:
    """What `Worker` and Faust do for one role: fetch, handle, tick and commit."""

    def __init__(self, world, role, folder):
        self.world, self.chance, self.broker = world, world.chance, world.broker
        self.frozen_turns = 0
        self._tasks, self._assignments, self._generation = [], {}, None
        self._clock_error_s = self.chance.choice([0, 0, self.chance.uniform(-40, 40)])
        release = self.chance.choice(world.releases)
        publisher = MemoryPublisher(self.broker, self.chance, self.pause)
        options = Options(lambda: release, folder)
        self.role = role(Context(options, publisher, self.broker, self.spawn, Counter()))
        if role is Judges:
            self.role._panel.grade = self._grade
        self.spawn(self._work())
        self.spawn(self._keep_committing())

    @property
    def is_busy(self):
        return self.frozen_turns or any(
            not assignment.is_idle or self._next[assignment] < self.broker.end(*place)
            for place, assignment in self._assignments.items()
        )

    def spawn(self, work):
        token = clock_error_s.set(self._clock_error_s)
        self._tasks.append(asyncio.create_task(work))
        clock_error_s.reset(token)

    def raise_failure(self):
        for task in [task for task in self._tasks if task.done()]:
            self._tasks.remove(task)
            task.result()

    def kill(self):
        for task in self._tasks:
            task.cancel()
        if isinstance(self.role, ResolverRole):
            self.role._index.close()

    async def end(self):
        self.kill()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    def assign(self, places, generation):
        for assignment in self._assignments.values():
            assignment.closing = assignment.revoked = True
        self._assignments = {(t, n): Assignment(self.broker.cluster.name(t), n) for t, n in places}
        self._next = {
            assignment: self.broker.commits[place]
            for place, assignment in self._assignments.items()
        }
        self._generation = generation

    async def pause(self, turns_max=3):
        """Where others may run, and where this one may be frozen or killed."""
        for _ in range(self.chance.randint(1, turns_max)):
            await asyncio.sleep(0)
        while self.frozen_turns:
            await asyncio.sleep(0)

    async def _work(self):
        await self.role.start()
        while True:
            await self.pause()
            if batches := self._fetch():
                await self.role.handle(batches)
            if self.chance.random() < 0.3:
                await self.role.tick(list(self._assignments.values()))

    async def _keep_committing(self):
        """As Faust's timer does, whatever the role is in the middle of."""
        while True:
            await self.pause(12)
            self._commit()

    def _fetch(self):
        batches = []
        for place, assignment in self._assignments.items():
            if records := self.broker.fetch(
                *place, self._next[assignment], self.chance.randint(0, 6)
            ):
                batches.append(assignment.take(records))
                self._next[assignment] = batches[-1].end
        return batches

    def _commit(self):
        if self.broker.generations[type(self.role)] is self._generation:
            for place, assignment in self._assignments.items():
                if (offset := assignment.committable()) is not None:
                    self.broker.commits[place] = offset

    async def _grade(self, request):
        """Slow now and then, and never the same twice."""
        await self.pause(self.chance.choice([3, 3, 30, 300]))
        status = self.chance.choice(["pass"] * 6 + ["fail", "abstain", "error"])
        label = None if status == "error" else status
        return Grade(request.grader, request.version, status, label, None, request.severity, {})
