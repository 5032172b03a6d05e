"""Judges: each request becomes a grade, and an answer that was paid for is not bought again."""

from typing import Protocol

from msgspec.structs import replace

from ...schemas import times
from ...schemas.records import Grade, JudgeGrade, JudgeRequest


class Answers(Protocol):
    """Where a host keeps its judges' real grades."""

    def answer(self, question_key: str) -> Grade | None: ...

    def keep_answer(self, question_key: str, grade: Grade) -> None: ...


class Grading(Protocol):
    """A `Panel`, or one that is held to the cap."""

    async def grade(self, request: JudgeRequest) -> Grade: ...


async def judge(
    panel: Grading, answers: Answers, question_key: str, request: JudgeRequest
) -> JudgeGrade:
    grade = answers.answer(question_key)
    if grade is None:
        grade = await panel.grade(request)
        if grade.status != "error":
            answers.keep_answer(question_key, grade)
    else:
        # Name and severity are not part of a version, so they may have changed since.
        call = grade.call and replace(grade.call, reused=True)
        grade = replace(grade, grader=request.grader, severity=request.severity, call=call)
    return JudgeGrade(request.case_key, grade, times.now())
