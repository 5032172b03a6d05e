"""The `judges` role: `judge-requests` to `grades`, each grade as soon as it is ready.

Each judge has its own room for calls. An optional one also has a queue, so that the required ones
can go on ahead of it.
"""

import asyncio
import time
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from importlib import import_module

from prometheus_client import Metric

from ....graders.panel import Panel
from ....policy.cap import JUDGE_CAP, Allowance, is_capped, require_prices
from ....schemas import times
from ....schemas.records import Grade, JudgeGrade, JudgeRequest
from ....schemas.topics import Topic
from ...metrics import CallCounters
from ...stages.cap import CappedPanel, window_start
from ...stages.judges import judge
from ..assignments import Assignment, RecordBatch
from ..cluster import once_reachable
from .base import Context, Role

_RECENT_ANSWERS = 10_000
# No commit passes a waiting request, so this also bounds what a handover makes others repeat.
QUEUED_MAX = 1000
_QUEUED_BYTES_MAX = 32 * 1024 * 1024
# The share of a case's timeout for which an optional judge may hold up a required one.
_PATIENCE = 0.1
_LOOK_AGAIN_S = 0.1
_BEHIND = {
    "code": "judge_behind",
    "message": 'Not sent: this optional judge held up a required one. Raise its "concurrency".',
}


@dataclass
class JudgeQueue:
    """One judge's requests that have not begun, oldest first, and how many are in flight."""

    waiting: deque[tuple[JudgeRequest, RecordBatch]] = field(default_factory=deque)
    size_bytes: int = 0
    in_flight: int = 0

    @property
    def is_full(self) -> bool:
        return len(self.waiting) >= QUEUED_MAX or self.size_bytes >= _QUEUED_BYTES_MAX

    def add(self, request: JudgeRequest, single: RecordBatch) -> None:
        self.waiting.append((request, single))
        self.size_bytes += len(single.records[0].value)

    def pop(self) -> tuple[JudgeRequest, RecordBatch]:
        request, single = self.waiting.popleft()
        self.size_bytes -= len(single.records[0].value)
        return request, single


class RecentAnswers:
    """A cache of recent grades, so that a request redelivered in a rebalance is not paid twice."""

    def __init__(self) -> None:
        self._grades: OrderedDict[str, Grade] = OrderedDict()

    def answer(self, question_key: str) -> Grade | None:
        return self._grades.get(question_key)

    def keep_answer(self, question_key: str, grade: Grade) -> None:
        self._grades[question_key] = grade
        if len(self._grades) > _RECENT_ANSWERS:
            self._grades.popitem(last=False)


class Judges(Role):
    name = "judges"
    topics = (Topic.JUDGE_REQUESTS,)

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        contract = context.options.contract()
        self._panel = Panel(contract.graders, contract.masker)
        self._panel.require_keys()
        require_prices(contract)
        if contract.judges:
            # Now, since at the first call it would hold up this worker's vetoes for half a second.
            import_module("openai")
        self._sampling = contract.file.sampling
        self._calls = CallCounters(contract)
        self._answers = RecentAnswers()
        self._queues: defaultdict[str, JudgeQueue] = defaultdict(JudgeQueue)
        rules = contract.policy.rules
        self._required = [one.name for one in contract.judges if one.name in rules.required]
        optional = {one.name for one in contract.judges} - {*self._required}
        self._may_lag = optional if self._required else set()
        self._patience_s = _PATIENCE * rules.timeout_seconds
        self._asking: dict[str, asyncio.Event] = {}
        self._ready: list[tuple[JudgeGrade, RecordBatch]] = []
        self._has_ready, self._has_published = asyncio.Event(), asyncio.Event()
        self._in_flight_by_partition: Counter[int] = Counter()

    async def start(self) -> None:
        self.context.spawn(self._publish_ready())

    async def handle(self, batches: list[RecordBatch]) -> None:
        new = [batch.assignment for batch in batches if batch.assignment.state is None]
        if new and is_capped(self._sampling):
            await self._restore(new)
        await self.tick(())
        work: list[tuple[JudgeRequest, RecordBatch]] = []
        for batch in batches:
            requests = dict(await self.decode(batch, Topic.JUDGE_REQUESTS))
            # What is not committed is paid for again after a crash or a rebalance.
            for single in batch.assignment.split(batch):
                if request := requests.get(single.end - 1):
                    work.append((request, single))
                else:
                    single.finish()
        for request, single in sorted(work, key=lambda one: one[0].at):
            queue = self._queues[request.grader]
            while not (single.assignment.closing or self._has_room(request.grader)):
                await self._make_room(request, queue)
            queue.add(request, single)
            self._begin(queue)

    async def tick(self, assignments: Collection[Assignment]) -> None:
        for queue in self._queues.values():
            self._begin(queue)

    def metrics(self) -> Iterable[Metric]:
        return self._calls.registry.collect()

    async def stop(self) -> None:
        await self._panel.close()

    def _has_room(self, name: str) -> bool:
        queue = self._queues[name]
        return (
            not queue.is_full if name in self._may_lag else queue.in_flight < self._panel.capacity
        )

    def _begin(self, queue: JudgeQueue) -> None:
        """Start what the judge has room for. A closing partition's are left to its next owner."""
        while queue.waiting:
            if queue.waiting[0][1].assignment.closing:
                queue.pop()[1].left = True
            elif queue.in_flight < self._panel.capacity:
                self.context.spawn(self._judge(*self._take(queue)))
            else:
                return

    def _take(self, queue: JudgeQueue) -> tuple[JudgeRequest, RecordBatch]:
        request, single = queue.pop()
        queue.in_flight += 1
        self._in_flight_by_partition[single.assignment.partition] += 1
        return request, single

    async def _make_room(self, request: JudgeRequest, queue: JudgeQueue) -> None:
        """Wait for calls to end. If a required judge starves, give up an optional one's oldest."""
        is_starving = request.grader in self._may_lag and any(map(self._has_room, self._required))
        if is_starving and times.seconds_between(request.at, times.now()) > self._patience_s:
            old, single = self._take(queue)
            self._ready.append((JudgeGrade(old.case_key, old.error(_BEHIND), times.now()), single))
            self._has_ready.set()
            self.context.notices.behind(old.grader)
        else:
            self._has_published.clear()
            with suppress(TimeoutError):
                async with asyncio.timeout(_LOOK_AGAIN_S):
                    await self._has_published.wait()
            await self.tick(())

    async def _restore(self, assignments: Sequence[Assignment]) -> None:
        """Give each new partition its share of the cap, less what `grades` shows spent."""
        # Calls begun before a rebalance must reach the log first.
        while any(self._in_flight_by_partition[assignment.partition] for assignment in assignments):
            await asyncio.sleep(0.05)
        partitions = [assignment.partition for assignment in assignments]
        panels = await once_reachable(partial(self._capped_panels, partitions))
        for assignment in assignments:
            assignment.state = panels[assignment.partition]

    async def _capped_panels(self, partitions: list[int]) -> dict[int, CappedPanel]:
        logged = self.context.log
        count = logged.layout[Topic.JUDGE_REQUESTS]
        panels = {
            n: CappedPanel(self._panel, Allowance(self._sampling, n, count)) for n in partitions
        }
        start = await logged.offsets_at(Topic.GRADES, window_start())
        async for entries in logged.read(Topic.GRADES, partitions=partitions, start=start):
            for entry in entries:
                panels[entry.partition].recall([entry])
        return panels

    async def _judge(self, request: JudgeRequest, single: RecordBatch) -> None:
        key = f"{request.case_key}/{request.grader}/{request.version}"
        while key in self._asking:
            await self._asking[key].wait()
        self._asking[key] = asyncio.Event()
        graded = await judge(single.assignment.state or self._panel, self._answers, key, request)
        self._asking.pop(key).set()
        self._ready.append((graded, single))
        self._has_ready.set()

    async def _publish_ready(self) -> None:
        """Grades that become ready during one write share the next."""
        while True:
            await self._has_ready.wait()
            self._has_ready.clear()
            ready, self._ready = self._ready, []
            await self.publish(Topic.GRADES, [graded for graded, _ in ready])
            self.progressed_at = time.time()
            self._has_published.set()
            for graded, single in ready:
                self.context.counts["judge_grades", graded.grade.status] += 1
                self._calls.add(graded.grade)
                if graded.grade.evidence.get("code") == JUDGE_CAP:
                    self.context.notices.capped(graded.grade.evidence["message"])
                self._in_flight_by_partition[single.assignment.partition] -= 1
                single.finish()
                queue = self._queues[graded.grade.grader]
                queue.in_flight -= 1
                self._begin(queue)
