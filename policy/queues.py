"""Whether a routed case still waits for a person: one rule for the console, reports and metrics."""

from collections.abc import Iterable, Sequence

from ..schemas.labels import DISPOSITION, Label, Mark, current_labels
from .routes import AUDIT


def agreeing_label(disposition: str, vetoed: bool) -> str | None:
    """None where the policy has left the verdict open, so that there is nothing to agree with."""
    if disposition in ("pass", "fail"):
        return disposition
    return "fail" if vetoed and disposition == "incomplete" else None


def verdicts_on(history: Iterable[Label], decision_id: str) -> dict[str, str]:
    """By person, their label of the whole of this revision."""
    whole = (label for label in current_labels(history) if label.criterion == DISPOSITION)
    return {label.by: label.label for label in whole if label.decision_id == decision_id}


def queues_of(routes: Sequence[str], vetoed: bool, is_blinded: bool, agreed: bool) -> list[str]:
    """Another queue would betray an audit's verdict, but a veto cannot wait for its audit."""
    is_elsewhere = not agreed and (vetoed or not is_blinded)
    return [route for route in routes if (is_blinded if route == AUDIT else is_elsewhere)]


def marks_on(history: Iterable[Label], failed: Iterable[str]) -> set[tuple[str, Mark]]:
    """By criterion. An appeal against the whole case is one against each grader that failed it."""
    marks: set[tuple[str, Mark]] = {
        (x.criterion, x.mark) for x in current_labels(history) if x.mark
    }
    if (DISPOSITION, "appeal") in marks:
        marks.update((name, "appeal") for name in failed)
    return marks
