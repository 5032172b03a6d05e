"""Puts a case's questions to its judges again, to see if they are stable. Nothing is kept."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass

from ..graders.loading import logged_masker
from ..graders.panel import Panel
from ..policy.contract import Contract
from ..review.history import History
from ..schemas import times
from ..schemas.errors import UserError
from ..schemas.records import Grade, JudgeRequest
from ..streams.stages.checks import check_cases


@dataclass(frozen=True)
class Rerun:
    grader: str
    logged: Grade
    grades: list[Grade]
    # Of the reruns that are not errors, how many there are and how many agree with the log.
    answered: int
    same: int
    # Whether all answers are alike, the logged one too. None with fewer than two.
    stable: bool | None


async def rerun(history: History, contract: Contract, count: int) -> list[Rerun]:
    """Ask the logged questions `count` times, with the endpoints and keys of `contract`."""
    requests = await _requests(history, contract)
    masker = logged_masker([*history.definitions.values(), *contract.definitions("")])
    panel = Panel(contract.graders, masker)
    try:
        panel.require_keys()
        grades = await asyncio.gather(*(panel.grade(one) for one in requests for _ in range(count)))
    finally:
        await panel.close()
    return [
        _compared(logged, again)
        for logged in history.decision.grades
        if (again := [grade for grade in grades if grade.grader == logged.grader])
    ]


async def _requests(history: History, contract: Contract) -> list[JudgeRequest]:
    asked = [(g.grader, g.version) for g in history.decision.grades if g.status != "skipped"]
    requests = dict(history.requests)
    # Requests are kept for a week. After that, the same version still asks the same question.
    judges = [j for j in contract.judges if (j.name, j.version) in {*asked} - requests.keys()]
    if judges and history.case:
        checked = await check_cases(contract.only(judges), [history.case], times.now())
        requests |= {(one.grader, one.version): one for one in checked.requests}
    called = [
        g for g in history.decision.grades if g.call and (g.grader, g.version) not in requests
    ]
    found = [requests[key] for key in asked if key in requests]
    own = {judge.name for judge in contract.judges}
    if absent := [one.grader for one in (*called, *(r for r in found if r.grader not in own))]:
        raise UserError(
            f"This graders file cannot ask {absent[0]} what it was asked then. "
            "Name the file of that time with --graders."
        )
    if not found:
        raise UserError("No judge was asked about this case, so there is nothing to run again.")
    return found


def _compared(logged: Grade, grades: Sequence[Grade]) -> Rerun:
    answers = [(grade.status, grade.label) for grade in grades if grade.status != "error"]
    was = (logged.status, logged.label)
    every = answers if logged.status == "error" or not answers else [was, *answers]
    stable = len(set(every)) == 1 if len(every) > 1 else None
    return Rerun(logged.grader, logged, list(grades), len(answers), answers.count(was), stable)
