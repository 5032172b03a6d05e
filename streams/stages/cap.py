"""Holds a panel's calls to the cap. What was spent is in the log, so no restart resets it."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Iterable
from datetime import datetime

from ...graders.errors import GradingError
from ...graders.panel import Panel
from ...graders.running import errored
from ...policy.cap import JUDGE_CAP, WINDOW_S, Allowance, Spend
from ...schemas import times
from ...schemas.records import Grade, JudgeGrade, JudgeRequest
from ...schemas.times import Timestamp
from ..log import Entry


def window_start() -> Timestamp:
    """What was spent before this no longer counts."""
    return times.after(times.now(), -WINDOW_S)


class CappedPanel:
    def __init__(self, panel: Panel, allowance: Allowance) -> None:
        self._panel = panel
        self._allowance = allowance
        # Estimates can be low, so few of each judge's calls may rest on them at once.
        self._slots = defaultdict(lambda: asyncio.Semaphore(panel.capacity))
        self._settled = asyncio.Event()

    def recall(self, grades: Iterable[Entry]) -> None:
        """Count what these records of `grades` show to have been spent."""
        for entry in grades:
            record = entry.record
            if isinstance(record, JudgeGrade) and (call := record.grade.call) and not call.reused:
                at = datetime.fromisoformat(record.at).timestamp()
                self._allowance.charge(Spend(call.requests, call.cost_usd), at)

    async def grade(self, request: JudgeRequest) -> Grade:
        async with self._slots[request.grader]:
            try:
                asked = await self._reserve(request)
            except Exception as error:
                return request.error(errored(error).evidence)
            try:
                grade = await self._panel.grade(request)
            finally:
                self._allowance.release(asked)
                self._settled.set()
            if call := grade.call:
                cost_usd = asked.cost_usd if call.cost_usd is None else call.cost_usd
                self._allowance.charge(Spend(call.requests, cost_usd), time.time())
            return grade

    async def _reserve(self, request: JudgeRequest) -> Spend:
        estimate = self._panel.estimate(request)
        asked = Spend(estimate.calls, estimate.cost_usd)
        while True:
            if refusal := self._allowance.refusal(asked, time.time()):
                raise GradingError(JUDGE_CAP, refusal)
            if not self._allowance.must_wait(asked):
                self._allowance.reserve(asked)
                return asked
            self._settled.clear()
            await self._settled.wait()
