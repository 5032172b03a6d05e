"""The real roles over a broker in memory, under faults that one seed repeats exactly.

Workers are tasks on one loop that does no I/O, so the order in which they run is the seed's too.
"""

import asyncio
import json
import random
from collections import Counter
from unittest.mock import patch

from support.traces import agent_trace, otlp
from vetoline.graders.base import PASSED, failed
from vetoline.graders.errors import GradingError
from vetoline.graders.panel import Panel
from vetoline.schemas import times
from vetoline.schemas.topics import Topic
from vetoline.streams.kafka.publisher import ProducerRecord
from vetoline.streams.kafka.roles.assembler import AssemblerRole
from vetoline.streams.kafka.roles.checks import Checks
from vetoline.streams.kafka.roles.intake import Intake
from vetoline.streams.kafka.roles.judges import Judges
from vetoline.streams.kafka.roles.resolver import ResolverRole

from .contracts import CHECKS, JUDGES, contract, output
from .grading import PLANTED_KEY
from .history import check
from .memory_broker import MemoryBroker
from .simulated_worker import SimulatedWorker, clock_error_s

ROLES = (Intake, AssemblerRole, Checks, Judges, ResolverRole)
_START = "2026-01-01T00:00:00.000Z"
_TIMEOUT_S = 30
_FLAKY = {"type": "regex", "name": "flaky", "severity": "critical", "pattern": "."}


def simulate(seed, folder, steps=400):
    """What happened, the history, and its violations."""
    world = World(seed, folder)
    return world.events, *world.simulate(steps)


class World:
    def __init__(self, seed, folder):
        self.chance = random.Random(seed)
        self.folder = folder
        self.broker = MemoryBroker()
        self.releases = self._releases()
        self.workers = {role: [] for role in ROLES}
        self.accepted = []
        self.unsent_spans = []
        self.events = Counter()
        self.elapsed_s = 0

    def now(self):
        return times.after(_START, self.elapsed_s + clock_error_s.get())

    def simulate(self, steps):
        # No call is made: the judges' answers are the seed's.
        no_key = patch.object(Panel, "require_keys", lambda panel: None)
        with patch.object(times, "now", self.now), no_key:
            return asyncio.run(self.run(steps))

    async def run(self, steps):
        actions = {
            self.send: 12,
            self.send_again: 4,
            self.begin_trace: 3,
            self.send_junk: 1,
            self.override: 4,
            self.crash: 4,
            self.freeze: 2,
            self.join: 1,
            self.lose_index: 1,
            self.jump_clock: 1,
        }
        for role in ROLES:
            self.start(role)
        for _ in range(steps):
            self.elapsed_s += self.chance.random() / 2
            if self.chance.random() < 0.3:
                (action,) = self.chance.choices([*actions], [*actions.values()])
                self.events[action.__name__] += 1
                action()
            if self.unsent_spans and self.chance.random() < 0.2:
                self.send_span()
            await self.turn()
        while self.unsent_spans:
            self.send_span()
        await self.settle()
        for worker in self.everyone():
            await worker.end()
        return await check(self.broker, self.accepted)

    async def turn(self):
        for _ in range(3):
            await asyncio.sleep(0)
        for worker in self.everyone():
            worker.raise_failure()
            if worker.frozen_turns:
                worker.frozen_turns -= 1
                if not worker.frozen_turns:
                    # It has yet to hear that its partitions went to another.
                    worker.spawn(self.rejoin(worker))

    async def settle(self):
        """No more faults, until nothing has been written for longer than any deadline."""
        quiet_turns = 0
        while quiet_turns < 60:
            before = self.broker.size
            self.elapsed_s += 5
            await self.turn()
            is_busy = self.broker.size > before or any(w.is_busy for w in self.everyone())
            quiet_turns = 0 if is_busy else quiet_turns + 1

    def everyone(self):
        return [worker for workers in self.workers.values() for worker in workers]

    def send(self):
        number = len(self.accepted)
        text = self.chance.choice([None] * 6 + [f"Use {PLANTED_KEY}.", "long " * 100])
        self._put(output(f"c{number}", text))

    def send_again(self):
        if self.accepted:
            self._put(self.chance.choice(self.accepted))

    def begin_trace(self):
        tools = self.chance.choice([[], ["look_up"], ["look_up", "refund"]])
        answer = self.chance.choice(["Done."] * 3 + [f"Use {PLANTED_KEY}."])
        self.unsent_spans += agent_trace(f"{self.events['begin_trace']:032x}", tools, answer)

    def send_span(self):
        """In any order, so that many come after their trace has closed."""
        self._put(otlp([self.unsent_spans.pop(self.chance.randrange(len(self.unsent_spans)))]))

    def send_junk(self):
        self._put(b"{junk %d" % len(self.accepted))

    def override(self):
        """Of any revision, so some are stale; and some expire."""
        if decisions := self.broker.records(Topic.DISPOSITIONS):
            seen = self.chance.choice(decisions[-8:])
            fields = {"case_key": seen.case_key, "amends": seen.id, "owner": "support-lead"}
            fields |= {"to": self.chance.choice(["pass", "fail", "review"])}
            fields |= {"reason": "Checked.", "evidence": "A ticket."}
            if self.chance.random() < 0.5:
                fields["expires_at"] = times.after(self.now(), self.chance.uniform(20, 120))
            self.broker.append(
                Topic.OVERRIDES, 0, [ProducerRecord(None, json.dumps(fields).encode())]
            )

    def crash(self):
        role = self.chance.choice(ROLES)
        self._kill(self.chance.choice(self.workers[role]))
        self.start(role)

    def lose_index(self):
        self._kill(self.chance.choice(self.workers[ResolverRole]))
        self.start(ResolverRole, self.folder / f"disk-{self.events['lose_index']}")

    def freeze(self):
        """Past its session, so another takes over."""
        role = self.chance.choice(ROLES)
        self.chance.choice(self.workers[role]).frozen_turns = self.chance.randint(5, 60)
        self.join(role)

    def join(self, role=None):
        role = role or self.chance.choice(ROLES)
        if len(self.workers[role]) > 2:
            self._kill(self.workers[role][0])
        self.start(role)

    def jump_clock(self):
        self.elapsed_s += self.chance.choice([-2, 2, 4]) * _TIMEOUT_S

    def start(self, role, folder=None):
        self.workers[role].append(SimulatedWorker(self, role, folder or self.folder))
        self.rebalance(role)

    async def rejoin(self, worker):
        await worker.pause(12)
        self.rebalance(type(worker.role))

    def rebalance(self, role):
        members = [worker for worker in self.workers[role] if not worker.frozen_turns]
        places = [(topic, n) for topic in role.topics for n in range(self.broker.layout[topic])]
        self.chance.shuffle(places)
        generation = self.broker.generations[role] = object()
        for number, worker in enumerate(members):
            worker.assign(places[number :: len(members)], generation)

    def _kill(self, worker):
        self.workers[type(worker.role)].remove(worker)
        worker.kill()

    def _put(self, row):
        value = row if isinstance(row, bytes) else json.dumps(row).encode()
        partition = self.chance.randrange(self.broker.layout[Topic.OUTPUTS])
        self.broker.append(Topic.OUTPUTS, partition, [ProducerRecord(None, value)])
        self.accepted.append(row)

    def _releases(self):
        """Each worker starts with any of them, so old and new are always side by side."""
        keys = {"timeoutSeconds": _TIMEOUT_S, "sampling": {"rate": self.chance.choice([1, 0.8])}}
        old = [*CHECKS, _FLAKY, *JUDGES]
        new_rubric = [*old[:-1], {**JUDGES[1], "rubric": "It helps."}]
        new_severity = [*old[:-1], {**JUDGES[1], "severity": "critical"}]
        releases = [contract(graders, **keys) for graders in (old, old, new_rubric, new_severity)]
        for release in releases:
            release.checks[-1].observe = self._flaky_check
        return releases

    def _flaky_check(self, view):
        """As a user's own code can be: another answer each time that a case is delivered."""
        draw = self.chance.random()
        if draw < 0.08:
            raise GradingError("flaky", "It broke.")
        return failed() if draw < 0.2 else PASSED
