"""The pages that are drawn from the caches alone."""

import re
from collections import Counter
from itertools import islice

from aiohttp import web

from ..audit.letters import retry_command
from ..schemas.records import DISPOSITIONS
from .exposures import expose, is_hidden
from .overview import Overview, worst_slices
from .tags import values_of
from .visit import PageError, Visit

_PAGE_ROWS = 50
_SLICES_OFFERED_MAX = 50
_ALERTS_LISTED_MAX = 100


async def overview(visit: Visit) -> web.Response:
    return visit.page("overview.html", figures=Overview(visit.model, visit.selection, visit.now_s))


async def cases(visit: Visit) -> web.Response:
    model, texts, selection = visit.model, visit.texts, visit.selection
    after, before = _number(visit, "after"), _number(visit, "before")
    if before is not None:
        earlier = selection.numbers(model, texts, _PAGE_ROWS + 1, before, back=True)
        after = earlier[-1] if len(earlier) > _PAGE_ROWS else None
    numbers = selection.numbers(model, texts, _PAGE_ROWS + 1, after)
    rows = model.numbered(numbers[:_PAGE_ROWS])
    hidden = {row.case_key for row in rows if is_hidden(visit, row)}
    await expose(visit, {row.case_key for row in rows if row.profile.is_blinded} - hidden)
    return visit.page(
        "cases.html",
        rows=rows,
        hidden=hidden,
        previews=texts.previews(numbers),
        size=selection.size(model, texts),
        is_first=after is None,
        more=rows[-1].number if len(numbers) > _PAGE_ROWS else None,
        filters=_filters(visit),
    )


async def slices(visit: Visit) -> web.Response:
    """What a slice's box suggests for the text that has been typed into it."""
    decided, typed = visit.model.cases().decided(), visit.request.query.get("typed", "")
    found = worst_slices(decided, _SLICES_OFFERED_MAX, typed)
    return web.json_response([f"{name}={value}" for name, value, _ in found])


async def alerts(visit: Visit) -> web.Response:
    known, candidate = visit.model.alerts, visit.selection.candidate(visit.model)
    past = (one for one in reversed(known.logged.values()) if one not in known.open.values())
    history = list(islice((one for one in past if candidate.has_time(one.at)), _ALERTS_LISTED_MAX))
    return visit.page("alerts.html", history=history, is_cut=len(history) == _ALERTS_LISTED_MAX)


async def dead_letters(visit: Visit) -> web.Response:
    cause, causes = visit.request.query.get("cause") or None, Counter[str]()
    candidate, after = visit.selection.candidate(visit.model), _number(visit, "after")
    for (_, name), count in visit.model.letter_counts(candidate).items():
        causes[name] += count
    listed = visit.model.latest_letters(cause, _PAGE_ROWS + 1, candidate, after or 0)
    return visit.page(
        "dead_letters.html",
        listed=[(letter, retry_command(letter)) for letter in listed[:_PAGE_ROWS]],
        causes=dict(causes.most_common()),
        cause=cause,
        is_first=after is None,
        more=listed[-2].number if len(listed) > _PAGE_ROWS else None,
    )


async def changes(visit: Visit) -> web.Response:
    """A stamp that an open page polls. The page redraws itself when the stamp changes."""
    if row := visit.model.case(visit.request.query.get("case", "")):
        visit.lease(row.case_key)
        return web.Response(text=f"{row.decision.id}.{len(visit.model.labels(row.case_key))}")
    return web.Response(text=str(visit.follower.version))


def _number(visit: Visit, name: str) -> int | None:
    given = visit.request.query.get(name)
    if given is not None and not re.fullmatch(r"[1-8]?[0-9]{1,18}", given):
        raise PageError(400, f"{name} takes the number that the link to another page has.")
    return int(given) if given else None


def _filters(visit: Visit) -> dict[str, list[str]]:
    """The values to offer for each kind of tag, with the chosen one among them."""
    if visit.selection.is_blind:
        return {}
    fields, profiles = visit.selection.fields, visit.model.cases().decided().profiles()
    kinds = ["reason", "grader", *(["priority", "owner"] if fields.get("queue") else [])]
    offered = {"disposition": list(DISPOSITIONS)}
    offered |= {kind: values_of(kind, profiles) for kind in kinds}
    return {
        kind: list(dict.fromkeys([*values, *filter(None, [fields.get(kind)])]))
        for kind, values in offered.items()
        if len(values) > 1 or kind in fields
    }
