"""Records a person's label of a case, in the same way from every tool."""

from typing import NamedTuple

from ..graders.masking import Masker
from ..reporting.document import Document
from ..schemas import times
from ..schemas.errors import Unreadable, UserError
from ..schemas.jsontext import JsonObject
from ..schemas.labels import DISPOSITION, Label, make_label
from ..schemas.records import Decision
from ..schemas.topics import Topic
from ..streams.log import Log
from .history import decided_case


class GivenLabel(NamedTuple):
    case_id: str
    label: Label

    def as_json(self) -> Label:
        return self.label

    def as_document(self) -> Document:
        label = self.label
        verdict = f"{label.criterion} is {label.label}, by {label.by}"
        return Document("label", f"{self.case_id}: {verdict}")


async def label_case(log: Log, wanted: str, fields: JsonObject) -> GivenLabel:
    history, _ = await decided_case(log, wanted)
    label = label_for(history.decision, history.masker, fields)
    await log.append(Topic.LABELS, [label])
    return GivenLabel(history.decision.case_id, label)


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
