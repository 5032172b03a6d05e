"""The page of one case: what was said, what each grader saw, and which clause decided."""

from collections.abc import Mapping
from dataclasses import dataclass

from aiohttp import web

from ..analytics.case_set import IndexedCase
from ..audit.explanation import explain
from ..policy.queues import agreeing_label
from ..review.history import History
from ..review.labelling import criteria_of
from ..schemas.labels import DISPOSITION, Label, current_labels
from .conversation import ShownConversation
from .exposures import expose, has_seen
from .fetching import history_at
from .marking import Evidence
from .visit import PageError, Visit


@dataclass(frozen=True)
class Opened:
    row: IndexedCase
    history: History
    labels: list[Label]
    # The verdict is withheld until the reviewer has given theirs.
    hidden: bool


async def open_case(visit: Visit) -> Opened:
    """By its key; or, for links from other tools, by its id, which gives the latest."""
    model, wanted = visit.model, visit.request.match_info["case"]
    named = (
        one for one in model.numbered(visit.texts.named(wanted)) if one.decision.case_id == wanted
    )
    row = model.case(wanted) or next(named, None)
    if row is None:
        raise PageError(
            404,
            "This case has no decision. It is still being graded, or retention has removed it.",
        )
    history = await history_at(visit, row, prompts="whole" in visit.request.query)
    if not history.decisions:
        raise PageError(404, "Retention has removed this case's decisions.")
    labels = model.labels(row.case_key)
    return Opened(row, history, labels, row.profile.is_hidden_in(visit.selection.queue))


async def case(visit: Visit) -> web.Response:
    return await case_page(visit, await open_case(visit))


async def case_page(
    visit: Visit, opened: Opened, refusal: PageError | None = None, form: Mapping[str, str] = {}
) -> web.Response:
    """With a `refusal`, the form that was refused is open again with what was typed."""
    row, history, decision = opened.row, opened.history, opened.history.decision
    if row.profile.is_audited and not opened.hidden:
        await expose(visit, [row.case_key])
    explained, whole = explain(history).as_json(), "whole" in visit.request.query
    shown = explained["case"] or decision.excerpt
    evidence = Evidence(() if opened.hidden else decision.grades)
    labels = [one for one in opened.labels if one.by == visit.signature or not opened.hidden]
    return visit.page(
        "case.html",
        refusal.status if refusal else 200,
        row=row,
        about=explained,
        hidden=opened.hidden,
        is_blind=opened.hidden and not has_seen(visit, row.case_key),
        whole=whole,
        conversation=ShownConversation(shown, evidence, visit.masker, whole),
        labels=labels,
        current_labels=current_labels(opened.labels),
        audit=next((x for x in reversed(labels) if x.blind and x.criterion == DISPOSITION), None),
        seen=len(opened.labels),
        criteria={name: name for name in criteria_of(decision)} | {DISPOSITION: "The whole case"},
        agreeing=agreeing_label(row.profile.disposition, row.profile.vetoed),
        neighbours=[neighbour(visit, row, back) for back in (True, False)],
        writable=not visit.log.is_archive and not decision.sentinel,
        refusal=refusal,
        form=form,
    )


def neighbour(visit: Visit, row: IndexedCase | None, back: bool = False) -> IndexedCase | None:
    """The next in the list that the reviewer came from; with no row, its first."""
    after = row.number if row else None
    numbers = visit.selection.numbers(visit.model, visit.texts, 1, after, back)
    return next(iter(visit.model.numbered(numbers)), None)
