"""A person's override or label of a case in hand, made and sent the same from every tool."""

from ..graders.masking import Masker
from ..schemas import times
from ..schemas.errors import Unreadable, UserError
from ..schemas.jsontext import JsonObject
from ..schemas.labels import DISPOSITION, Label, make_label
from ..schemas.overrides import make_override
from ..schemas.records import Decision, Override
from ..streams.stages.checks import excerpt_of
from .history import History


def override_for(history: History, masker: Masker, fields: JsonObject) -> Override:
    """It amends the last decision, unless `fields` name another."""
    decision = history.decision
    about = {"case_key": decision.case_key, "amends": decision.id}
    # A case that never went for review has nothing to quote yet.
    if fields.get("to") == "review" and history.case and not decision.excerpt:
        fields = {**fields, "excerpt": excerpt_of(history.case, masker)}
    try:
        return make_override(about | fields, times.now(), masker.value)
    except Unreadable as problem:
        raise UserError(f"The override was not sent: {problem}.") from None


def label_for(decision: Decision, masker: Masker, fields: JsonObject) -> Label:
    about = {"case_key": decision.case_key, "decision_id": decision.id}
    try:
        label = make_label(about | fields, times.now(), masker.value)
    except Unreadable as problem:
        raise UserError(f"The label was not sent: {problem}.") from None
    if label.criterion not in (known := criteria_of(decision)):
        raise UserError(
            f'"{label.criterion}" did not grade this case. Its criteria are {", ".join(known)}.'
        )
    return label


def criteria_of(decision: Decision) -> list[str]:
    return [DISPOSITION, *(grade.grader for grade in decision.grades)]
