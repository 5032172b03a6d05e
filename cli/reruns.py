"""Shows what a case's judges answered when they were asked again."""

from collections import Counter
from collections.abc import Sequence

from ..audit.rerun import Rerun
from ..reporting.terminal import Cell, say, table
from ..reporting.wording import dollars
from ..schemas.records import Grade

_STABILITY: dict[bool | None, Cell] = {
    True: ("stable", "green"),
    False: ("unstable", "red"),
    None: ("unknown", "magenta"),
}
_REASON_CHARS = 200


def show_reruns(reruns: Sequence[Rerun]) -> None:
    table(
        ["Judge", "Logged", ">Same again", "Answers", ">Cost", ""],
        (
            [
                one.grader,
                _answer(one.logged),
                f"{one.same} of {one.answered}",
                _tally(one.grades),
                _cost(one.grades),
                _STABILITY[one.stable],
            ]
            for one in reruns
        ),
        "Asked again",
    )
    for one in reruns:
        others = {_answer(g): g for g in one.grades if _answer(g) != _answer(one.logged)}
        for answer, grade in others.items():
            why = str(grade.evidence.get("reason") or grade.evidence.get("message") or "")
            say((f"{one.grader}, {answer}: ", "dim"), why[:_REASON_CHARS])


def _answer(grade: Grade) -> str:
    return grade.label or grade.status


def _tally(grades: Sequence[Grade]) -> str:
    counts = ", ".join(f"{n} {answer}" for answer, n in Counter(map(_answer, grades)).most_common())
    scores = [grade.score for grade in grades if grade.score is not None]
    return f"{counts}; scores {min(scores):g} to {max(scores):g}" if scores else counts


def _cost(grades: Sequence[Grade]) -> str:
    costs = [grade.call.cost_usd for grade in grades if grade.call and grade.status != "error"]
    known = [cost for cost in costs if cost is not None]
    return dollars(sum(known) if len(known) == len(costs) else None)
