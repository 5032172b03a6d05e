"""The pages that are drawn from the index alone."""

import re
from itertools import islice

from aiohttp import web

from ..schemas.labels import DISPOSITION
from ..schemas.records import DISPOSITIONS
from .overview import PERIODS, Overview
from .visit import Problem, Visit

_PAGE_ROWS = 50
_ALERTS_LISTED_MAX = 100
_LETTERS_LISTED_MAX = 200


async def overview(visit: Visit) -> web.Response:
    period = visit.request.query.get("period", "all")
    if period not in PERIODS:
        raise Problem(400, f"period is one of {', '.join(PERIODS)}.")
    figures = Overview(visit.index, period, visit.now_s, visit.follower.sampling)
    graders = figures.graders()
    return visit.page(
        "overview.html",
        figures=figures,
        period=period,
        periods=PERIODS,
        graders=graders,
        marks=figures.marks([*graders, DISPOSITION]),
    )


async def cases(visit: Visit) -> web.Response:
    index, selection = visit.index, visit.selection
    after = visit.request.query.get("after")
    if after is not None and not re.fullmatch(r"[1-8]?[0-9]{1,18}", after):
        raise Problem(400, "after takes the number that the link to the next page has.")
    numbers = list(islice(selection.numbers(index, int(after) if after else None), _PAGE_ROWS + 1))
    found = index.rows(numbers[:_PAGE_ROWS])
    rows = [found[number] for number in numbers[:_PAGE_ROWS]]
    unsealed = [
        row.case_key
        for row in rows
        if row.standing.sealed and not row.standing.is_hidden_in(selection.queue)
    ]
    index.note_shown(unsealed, visit.reviewer)
    return visit.page(
        "cases.html",
        rows=rows,
        previews=index.previews(found),
        size=selection.size(index),
        is_first=after is None,
        more=rows[-1].number if len(numbers) > _PAGE_ROWS else None,
        filters=_filters(visit),
    )


async def alerts(visit: Visit) -> web.Response:
    known = visit.follower.alerts
    past = (one for one in reversed(known.logged.values()) if one not in known.open.values())
    return visit.page("alerts.html", history=list(islice(past, _ALERTS_LISTED_MAX)))


async def dead_letters(visit: Visit) -> web.Response:
    run = visit.index.database.execute
    cause = visit.request.query.get("cause")
    where, values = ("WHERE cause = ?", [cause]) if cause else ("", [])
    listed = run(
        f"SELECT at, stage, cause, position, message FROM letters {where} "
        f"ORDER BY rowid DESC LIMIT {_LETTERS_LISTED_MAX}",
        values,
    )
    return visit.page(
        "dead_letters.html",
        listed=listed.fetchall(),
        causes=dict(run("SELECT cause, count(*) FROM letters GROUP BY 1 ORDER BY 2 DESC")),
        cause=cause,
    )


async def changes(visit: Visit) -> web.Response:
    """An open page asks this, and fetches itself again if the answer is not the one it has."""
    if row := visit.index.row(visit.request.query.get("case", "")):
        labels = visit.index.labels([row.case_key]).get(row.case_key, [])
        return web.Response(text=f"{row.decision_id}.{len(labels)}")
    return web.Response(text=str(visit.follower.version))


def _filters(visit: Visit) -> dict[str, list[str]]:
    """The values to offer for each kind of tag, with the chosen one among them."""
    totals, fields = visit.index.totals, visit.selection.fields
    offered = {"disposition": list(DISPOSITIONS)}
    kinds = ["reason", "grader", "slice", *(["priority", "owner"] if fields.get("queue") else [])]
    offered |= {kind: sorted(totals.cases(kind)) for kind in kinds}
    if visit.selection.is_blind:
        offered = {"slice": offered["slice"]}
    return {
        kind: list(dict.fromkeys([*values, *filter(None, [fields.get(kind)])]))
        for kind, values in offered.items()
        if len(values) > 1 or kind in fields
    }
