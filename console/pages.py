"""The pages that are drawn from the caches alone."""

import re
from collections import Counter
from itertools import islice

from aiohttp import web

from ..schemas.records import DISPOSITIONS
from .exposures import expose
from .overview import SPANS, Overview
from .tags import tags_of
from .visit import PageError, Visit

_PAGE_ROWS = 50
_SLICE_NAMES_MAX, _SLICE_VALUES_MAX = 20, 50
_ALERTS_LISTED_MAX = 100
_LETTERS_LISTED_MAX = 200


async def overview(visit: Visit) -> web.Response:
    span = visit.request.query.get("period", "all")
    if span not in SPANS:
        raise PageError(400, f"period is one of {', '.join(SPANS)}.")
    figures = Overview(visit.model, span, visit.now_s)
    return visit.page("overview.html", figures=figures, span=span, spans=SPANS)


async def cases(visit: Visit) -> web.Response:
    model, texts, selection = visit.model, visit.texts, visit.selection
    after = visit.request.query.get("after")
    if after is not None and not re.fullmatch(r"[1-8]?[0-9]{1,18}", after):
        raise PageError(400, "after takes the number that the link to the next page has.")
    numbers = selection.numbers(model, texts, _PAGE_ROWS + 1, int(after) if after else None)
    rows = model.numbered(numbers[:_PAGE_ROWS])
    blinded = (row for row in rows if row.profile.is_blinded)
    shown = [row.case_key for row in blinded if not row.profile.is_hidden_in(selection.queue)]
    await expose(visit, shown)
    return visit.page(
        "cases.html",
        rows=rows,
        previews=texts.previews(numbers),
        size=selection.size(model, texts),
        is_first=after is None,
        more=rows[-1].number if len(numbers) > _PAGE_ROWS else None,
        filters=_filters(visit),
    )


async def alerts(visit: Visit) -> web.Response:
    known = visit.model.alerts
    past = (one for one in reversed(known.logged.values()) if one not in known.open.values())
    return visit.page("alerts.html", history=list(islice(past, _ALERTS_LISTED_MAX)))


async def dead_letters(visit: Visit) -> web.Response:
    cause, causes = visit.request.query.get("cause") or None, Counter[str]()
    for (_, name), count in visit.model.letter_counts().items():
        causes[name] += count
    listed = visit.model.latest_letters(cause, _LETTERS_LISTED_MAX)
    causes = dict(causes.most_common())
    return visit.page("dead_letters.html", listed=listed, causes=causes, cause=cause)


async def changes(visit: Visit) -> web.Response:
    """A stamp that an open page polls. The page redraws itself when the stamp changes."""
    if row := visit.model.case(visit.request.query.get("case", "")):
        return web.Response(text=f"{row.decision.id}.{len(visit.model.labels(row.case_key))}")
    return web.Response(text=str(visit.follower.version))


def _filters(visit: Visit) -> dict[str, list[str]]:
    """The values to offer for each kind of tag, with the chosen one among them."""
    fields, profiles = visit.selection.fields, visit.model.cases().decided().profiles()
    tags = sorted({tag for profile in profiles for tag in tags_of(profile)})
    kinds = ["reason", "grader", *(["priority", "owner"] if fields.get("queue") else [])]
    offered = {"disposition": list(DISPOSITIONS)}
    offered |= {kind: [tag.value for tag in tags if tag.kind == kind] for kind in kinds}
    offered["slice"] = [
        f"{name}={value}"
        for name in visit.model.slice_names()[:_SLICE_NAMES_MAX]
        for value in visit.model.slice_values(name, _SLICE_VALUES_MAX)
    ]
    if visit.selection.is_blind:
        offered = {"slice": offered["slice"]}
    return {
        kind: list(dict.fromkeys([*values, *filter(None, [fields.get(kind)])]))
        for kind, values in offered.items()
        if len(values) > 1 or kind in fields
    }
