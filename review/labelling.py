"""Records a person's label of a case, in the same way from every tool."""

from collections.abc import Sequence

from msgspec.structs import replace

from ..analytics.profiles import profile_of, with_labels
from ..graders.masking import Masker
from ..policy.policy import Policy
from ..schemas import times
from ..schemas.cases import SHARED_DIGITS
from ..schemas.errors import Unreadable, UserError
from ..schemas.jsontext import JsonObject
from ..schemas.labels import DISPOSITION, Label, by_case, labels_on, make_label, without_repeats
from ..schemas.records import Decision
from ..schemas.topics import Topic
from ..streams.log import Log, records_of
from .history import History, decided_case
from .withdrawals import reviews_after, settled_routes


async def label_case(log: Log, wanted: str, fields: JsonObject) -> tuple[Decision, Label]:
    history, _ = await decided_case(log, wanted)
    label = label_for(history.decision, history.masker, fields)
    decision = history.decision
    logged = await records_of(log.across_runs(), Topic.LABELS, decision.case_key[:SHARED_DIGITS])
    earlier = labels_on(by_case(logged), decision.case_key, decision.unsliced_key)
    await give_label(log, history, earlier, label)
    return decision, label


async def give_label(log: Log, history: History, earlier: Sequence[Label], label: Label) -> None:
    """Also withdraws the case from each route that the label settles, or opens it there again."""
    await log.append(Topic.LABELS, [label])
    decision, labels = history.decision, without_repeats([*earlier, label])
    case = profile_of(decision, None)
    before, after = (settled_routes(with_labels(case, decision.id, x)) for x in (earlier, labels))
    logged = history.definitions.get((decision.policy.id, decision.policy.digest))
    if before != after and logged:
        due = reviews_after(labels, decision, Policy.from_definition(logged), before, after)
        await log.append(Topic.REVIEWS, due)


def label_for(decision: Decision, masker: Masker, fields: JsonObject) -> Label:
    if new := decision.replaced_by:
        raise UserError(f"A late span has replaced this case. Label the new one, {new}.")
    about = {"case_key": decision.case_key, "decision_id": decision.id}
    try:
        label = make_label(about | fields, times.now(), masker.value)
    except Unreadable as problem:
        raise UserError(f"The label was not sent: {problem}.") from None
    if label.criterion not in (known := criteria_of(decision)):
        raise UserError(
            f'"{label.criterion}" did not grade this case. Its criteria are {", ".join(known)}.'
        )
    return replace(label, content_key=decision.content_key)


def criteria_of(decision: Decision) -> list[str]:
    return [DISPOSITION, *(grade.grader for grade in decision.grades)]
