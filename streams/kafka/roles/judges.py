"""The `judges` role: `judge-requests` to `grades`, each grade as soon as it is ready."""

import asyncio
from collections import OrderedDict
from dataclasses import dataclass

from ....graders.judges.panel import Panel
from ....schemas.records import Grade, JudgeGrade, JudgeRequest
from ....schemas.topics import Topic
from ...stages.judges import judge
from ..lanes import Batch
from .base import Context, Role

_RECENT_ANSWERS = 10_000


class RecentAnswers:
    """Enough memory that a redelivery after a rebalance is not paid for again."""

    def __init__(self) -> None:
        self._grades: OrderedDict[str, Grade] = OrderedDict()

    def answer(self, question_key: str) -> Grade | None:
        return self._grades.get(question_key)

    def keep_answer(self, question_key: str, grade: Grade) -> None:
        self._grades[question_key] = grade
        if len(self._grades) > _RECENT_ANSWERS:
            self._grades.popitem(last=False)


@dataclass
class _Progress:
    batch: Batch
    unpublished: int


class Judges(Role):
    name = "judges"
    topics = (Topic.JUDGE_REQUESTS,)

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        contract = context.options.contract()
        self._panel = Panel(contract.graders, contract.masker)
        self._panel.require_keys()
        self._answers = RecentAnswers()
        self._room = asyncio.Semaphore(max(1, self._panel.capacity))
        self._asking: dict[str, asyncio.Event] = {}
        self._ready: list[tuple[JudgeGrade, _Progress]] = []
        self._has_ready = asyncio.Event()

    async def start(self) -> None:
        self.context.spawn(self._publish_ready())

    async def handle(self, batches: list[Batch]) -> None:
        work: list[tuple[JudgeRequest, _Progress]] = []
        for batch in batches:
            requests = await self.decode(batch, Topic.JUDGE_REQUESTS)
            progress = _Progress(batch, len(requests))
            work += ((request, progress) for _, request in requests)
            if not requests:
                batch.finish()
        for request, progress in sorted(work, key=lambda one: one[0].at):
            await self._room.acquire()
            if progress.batch.lane.revoked:
                self._room.release()
            else:
                self.context.spawn(self._judge(request, progress))

    async def stop(self) -> None:
        await self._panel.close()

    async def _judge(self, request: JudgeRequest, progress: _Progress) -> None:
        key = f"{request.case_key}/{request.grader}/{request.version}"
        while key in self._asking:
            await self._asking[key].wait()
        self._asking[key] = asyncio.Event()
        graded = await judge(self._panel, self._answers, key, request)
        self._asking.pop(key).set()
        self._ready.append((graded, progress))
        self._has_ready.set()

    async def _publish_ready(self) -> None:
        """Grades that become ready during one write share the next."""
        while True:
            await self._has_ready.wait()
            self._has_ready.clear()
            ready, self._ready = self._ready, []
            await self.publish(Topic.GRADES, [graded for graded, _ in ready])
            for graded, progress in ready:
                self.context.counts["judge_grades", graded.grade.status] += 1
                self._room.release()
                progress.unpublished -= 1
                if not progress.unpublished:
                    progress.batch.finish()
