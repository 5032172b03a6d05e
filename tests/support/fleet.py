"""Workers on a real broker under steady traffic, and the faults that can be done to them."""

import asyncio
import json
import signal
import threading
import time
from contextlib import aclosing
from itertools import count, islice

from vetoline.schemas.topics import Topic
from vetoline.streams.kafka.publisher import ProducerRecord, Publisher

from .contracts import output
from .grading import PLANTED_KEY
from .judge_server import HANG, failure

ROLES = ("intake", "checks", "judges", "resolver")


def endless_outputs():
    """One in ten leaks a key, and now and then one is not JSON."""
    for number in count():
        yield output(f"c{number}", PLANTED_KEY if number % 10 == 0 else None)
        if number % 100 == 0:
            yield b"{junk %d" % number


class Traffic(threading.Thread):
    """An outside client. `accepted` is what the broker has told it has arrived."""

    def __init__(self, topics, rows, per_second):
        super().__init__(daemon=True)
        self.accepted = []
        self._topics, self._rows, self.per_second = topics, iter(rows), per_second
        self._ending = False

    def run(self):
        asyncio.run(self._send())

    def end(self):
        self._ending = True
        self.join()
        return self.accepted

    async def _send(self):
        async with Publisher(self._topics.cluster, self._topics.layout) as publisher:
            due, at = 0, time.monotonic()
            for turn in count():
                # What a stall has held back is made up for, but only ten seconds' worth.
                before, at = at, time.monotonic()
                due = min(due + (at - before) * self.per_second, 10 * self.per_second)
                rows = [*islice(self._rows, max(1, int(min(due, self.per_second / 2))))]
                due = max(0, due - len(rows))
                if self._ending or not rows:
                    return
                values = (r if isinstance(r, bytes) else json.dumps(r).encode() for r in rows)
                key = f"{turn:08x}"
                await publisher.send(
                    Topic.OUTPUTS, [ProducerRecord(key, value) for value in values]
                )
                self.accepted += rows
                await asyncio.sleep(0.1)


class Fleet:
    """Each fault returns once it has been mended, with as many workers as there were before."""

    def __init__(self, project, topics, judge, broker):
        self.project, self.topics, self.judge, self.broker = project, topics, judge, broker
        # By the roles that each has.
        self.workers = {}

    def start(self, *role_sets):
        started = {roles: self._launch(roles) for roles in role_sets}
        self.workers |= {roles: worker.wait_for("Ready") for roles, worker in started.items()}

    def wait_for_progress(self):
        """Until each partition has passed a case, judges included. Every worker must still run."""
        start = asyncio.run(self.topics.log.ends(Topic.DISPOSITIONS))

        async def passed_everywhere():
            waiting = set(start)
            reading = self.topics.log.read(Topic.DISPOSITIONS, start=start, follow=True)
            async with aclosing(reading), asyncio.timeout(120):
                async for entries in reading:
                    self.require_running()
                    waiting -= {e.partition for e in entries if e.record.disposition == "pass"}
                    if not waiting:
                        return

        asyncio.run(passed_everywhere())

    def require_running(self):
        for worker in list(self.workers.values()):
            assert worker.process.poll() is None, worker.output

    def kill(self, *role_sets):
        for roles in role_sets:
            self.workers.pop(roles).kill()
        self.start(*role_sets)

    def freeze(self, roles):
        """Another takes its partitions, which needs its session to end. Then it has them back."""
        frozen = self.workers[roles].process
        frozen.send_signal(signal.SIGSTOP)
        stand_in = self._launch(roles).wait_for("Ready")
        self.wait_for_progress()
        frozen.send_signal(signal.SIGCONT)
        self.wait_for_progress()
        assert stand_in.stop() == 0, stand_in.output

    def replace(self, *role_sets):
        """As a rolling deployment does: the new ones join, all work, and the old ones leave."""
        old = [self.workers[roles] for roles in role_sets]
        self.start(*role_sets)
        self.wait_for_progress()
        for worker in old:
            assert worker.stop() == 0, worker.output

    def kill_broker(self, outage_s):
        self.broker.process.kill()
        self.broker.stop()
        time.sleep(outage_s)
        asyncio.run(self.broker.start())

    def hang_judge(self, seconds):
        self._script_judge(HANG, seconds)

    def throttle_judge(self, seconds):
        self._script_judge(failure(429, headers={"retry-after": "1"}), seconds)

    def kill_judge(self, seconds):
        self.judge.__exit__()
        time.sleep(seconds)
        self.judge._port = self.judge.port
        self.judge.__enter__()

    def _script_judge(self, reply, seconds):
        usual, self.judge.script = self.judge.script, reply
        time.sleep(seconds)
        self.judge.script = usual

    def _launch(self, roles):
        return self.project.start("serve", *(f"--role={role}" for role in roles))
