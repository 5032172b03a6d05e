"""The `judges` role: `judge-requests` to `grades`, each grade as soon as it is ready."""

import asyncio
import logging
import time
from collections import Counter, OrderedDict
from collections.abc import Iterable, Sequence

from prometheus_client import Metric

from ....graders.panel import Panel
from ....policy.cap import JUDGE_CAP, Allowance, is_capped, require_prices
from ....schemas.records import Grade, JudgeGrade, JudgeRequest
from ....schemas.topics import Topic
from ...metrics import CallCounters
from ...notices import Notices
from ...stages.cap import CappedPanel, window_start
from ...stages.judges import judge
from ..assignments import Assignment, RecordBatch
from ..cluster import BrokerAway
from .base import Context, Role

log = logging.getLogger(__name__)

_RECENT_ANSWERS = 10_000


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
        self._sampling = contract.file.sampling
        self._notices = Notices(context.counts)
        self._calls = CallCounters(contract)
        self._answers = RecentAnswers()
        self._room = asyncio.Semaphore(max(1, self._panel.capacity))
        self._asking: dict[str, asyncio.Event] = {}
        self._ready: list[tuple[JudgeGrade, RecordBatch]] = []
        self._has_ready = asyncio.Event()
        self._in_flight_by_partition: Counter[int] = Counter()

    async def start(self) -> None:
        self.context.spawn(self._publish_ready())

    async def handle(self, batches: list[RecordBatch]) -> None:
        if is_capped(self._sampling):
            await self._restore(
                [batch.assignment for batch in batches if batch.assignment.state is None]
            )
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
            await self._room.acquire()
            if single.assignment.closing:
                single.left = True
                self._room.release()
            else:
                self._in_flight_by_partition[single.assignment.partition] += 1
                self.context.spawn(self._judge(request, single))

    def metrics(self) -> Iterable[Metric]:
        return self._calls.registry.collect()

    async def stop(self) -> None:
        await self._panel.close()

    async def _restore(self, assignments: Sequence[Assignment]) -> None:
        """Give each new partition its share of the cap, less what `grades` shows spent."""
        # Calls begun before a rebalance must reach the log first.
        while any(self._in_flight_by_partition[assignment.partition] for assignment in assignments):
            await asyncio.sleep(0.05)
        while assignments:
            try:
                panels = await self._capped_panels(
                    [assignment.partition for assignment in assignments]
                )
            except BrokerAway:
                log.warning("Kafka cannot be read; trying again.")
                await asyncio.sleep(1)
                continue
            for assignment in assignments:
                assignment.state = panels[assignment.partition]
            return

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
            for graded, single in ready:
                self.context.counts["judge_grades", graded.grade.status] += 1
                self._calls.add(graded.grade)
                if graded.grade.evidence.get("code") == JUDGE_CAP:
                    self._notices.capped(graded.grade.evidence["message"])
                self._in_flight_by_partition[single.assignment.partition] -= 1
                self._room.release()
                single.finish()
