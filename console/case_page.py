"""The page of one case: what was said, what each grader saw, and which clause decided."""

import asyncio
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from aiohttp import web

from ..analytics.case_set import IndexedCase
from ..audit.explanation import explain
from ..policy.queues import agreeing_label, verdicts_on
from ..review.history import History
from ..review.labelling import criteria_of
from ..schemas.labels import DISPOSITION, Label, current_labels
from ..schemas.topics import Topic
from .conversation import ShownConversation
from .exposures import expose, has_seen, is_hidden
from .marking import Evidence
from .visit import PageError, Visit

_LOOK_AHEAD = 20


@dataclass(frozen=True)
class Opened:
    row: IndexedCase
    history: History
    labels: list[Label]
    # The verdict is withheld until the reviewer has given theirs.
    hidden: bool
    # How many other cases have the id by which it was opened.
    namesakes: int


async def open_case(visit: Visit) -> Opened:
    """Open the case with this key; or, for links from other tools, the latest with this id."""
    model, wanted = visit.model, visit.request.match_info["case"]
    named = [x for x in model.numbered(visit.texts.named(wanted)) if x.decision.case_id == wanted]
    row = model.case(wanted) or next(iter(named), None)
    if row is None:
        raise PageError(
            404,
            "No decided case has this id or key. It may be pending, or retention has removed it.",
        )
    history = await _history_at(visit, row, prompts="whole" in visit.request.query)
    if not history.decisions:
        raise PageError(404, "Retention has removed this case's decisions.")
    # Whoever overrode it has seen its verdict, in whichever tool.
    owners = {one.override.owner for one in history.decisions if one.override}
    if row.profile.is_blinded and visit.signature in owners:
        await expose(visit, [row.case_key])
    namesakes = len({one.case_key for one in named} - {row.case_key})
    return Opened(row, history, model.labels(row.case_key), is_hidden(visit, row), namesakes)


async def _history_at(visit: Visit, row: IndexedCase, prompts: bool) -> History:
    """The case's records that retention has left. Judges' requests come only with `prompts`."""
    log, partition = visit.log, row.decision.partition

    async def records(topic: Topic, offsets: list[int]) -> list[Any]:
        found = [await log.record_at(topic, partition, offset) for offset in offsets]
        return [record for record in found if record and record.case_key == row.case_key]

    decisions, cases, requests = await asyncio.gather(
        records(Topic.DISPOSITIONS, row.decision.offsets),
        records(Topic.CASES, visit.texts.case_offsets(row.number)),
        records(Topic.JUDGE_REQUESTS, visit.texts.request_offsets(row.case_key) if prompts else []),
    )
    by_grader = {(request.grader, request.version): request for request in requests}
    definitions = {(one.name, one.digest): one for one in visit.model.deployments.definitions}
    return History(decisions, next(iter(cases), None), by_grader, definitions)


async def case(visit: Visit) -> web.Response:
    return await case_page(visit, await open_case(visit))


async def start(visit: Visit) -> web.Response:
    raise web.HTTPSeeOther(visit.selection.href(path_after(visit, None)))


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
    visit.lease(row.case_key)
    by_policy = row.profile.before_override or row.profile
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
        policy_verdict=agreeing_label(by_policy.disposition, by_policy.vetoed),
        verdicts=verdicts_on(labels, decision.id),
        feedback=[] if opened.hidden else visit.model.feedback(row.case_key),
        namesakes=opened.namesakes,
        neighbours=[_neighbour(visit, row, back) for back in (True, False)],
        writable=not visit.log.is_archive and not decision.sentinel,
        refusal=refusal,
        form=form,
    )


def _neighbour(visit: Visit, row: IndexedCase, back: bool) -> IndexedCase | None:
    """The next in the list that the reviewer came from. In a queue, one that nobody has open."""
    taken = visit.open_elsewhere if visit.selection.queue else {}
    return next((one for one in _following(visit, row, back) if one.case_key not in taken), None)


def path_after(visit: Visit, done: IndexedCase | None) -> str:
    """The queue's next case for this reviewer, going round to its top; or else its list."""
    taken = {*visit.open_elsewhere, done and done.case_key}
    for start in [done, None] if done else [None]:
        for row in _following(visit, start):
            if row.case_key not in taken and not _has_had_their_say(visit, row):
                # At once, since a colleague may ask before the page is fetched.
                visit.lease(row.case_key)
                return f"/case/{row.case_key}"
    return "/cases"


def _following(visit: Visit, row: IndexedCase | None, back: bool = False) -> Iterator[IndexedCase]:
    model, after = visit.model, row and row.number
    while numbers := visit.selection.numbers(model, visit.texts, _LOOK_AHEAD, after, back):
        yield from model.numbered(numbers)
        after = numbers[-1]


def _has_had_their_say(visit: Visit, row: IndexedCase) -> bool:
    if visit.selection.is_blind:
        return has_seen(visit, row.case_key)
    return visit.signature in verdicts_on(visit.model.labels(row.case_key), row.decision.id)
