"""The pages that show what the commands `gate`, `failures` and `compare` find."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from aiohttp import web

from ..analytics.profiles import Profile
from ..quality.failures.document import failures_document, slices_of, trend_of
from ..quality.failures.reading import read_failures
from ..quality.failures.result import FailureMode
from ..quality.gate.document import gate_document
from ..quality.gate.gating import assess
from ..reporting.page import values_for
from ..schemas.errors import UserError
from ..schemas.jsontext import digest
from ..streams.log import Log
from .answers import Answer
from .selection import Selection
from .visit import PageError, Visit


async def gate(visit: Visit) -> web.Response:
    asked = visit.site.gate_question._replace(candidate=visit.selection.candidate(visit.model))

    async def question(log: Log, folder: Path) -> dict[str, object]:
        found = await assess(log, folder, asked)
        # An id could give away an audited case's verdict. The page links to lists instead.
        return values_for(gate_document(replace(found, vetoed_ids=[], failed_ids=[])))

    return _page(visit, "gate", await visit.site.answers.to(_key(visit, "gate"), question))


async def failures(visit: Visit) -> web.Response:
    return _page(visit, "failures", await _failure_modes(visit))


async def with_mode(visit: Visit) -> Selection:
    """The selection, narrowed to the cases that its failure mode had when that was last shown."""
    if not (wanted := visit.selection.fields.get("mode")):
        return visit.selection

    def shown() -> FailureMode | None:
        values = (one for one in visit.site.answers.values() if isinstance(one, dict))
        return next(
            (one["modes"][wanted] for one in values if wanted in one.get("modes", ())), None
        )

    if not shown() and not await _failure_modes(visit):
        raise PageError(503, "The failure modes are being worked out. Try again in a moment.")
    if not (mode := shown()):
        raise PageError(404, "The failure modes have changed, and this is no longer one of them.")
    numbers = [number for number, _ in visit.model.numbers_of(mode.case_keys)]
    return replace(visit.selection, title=mode.title, only=numbers)


async def _failure_modes(visit: Visit) -> Answer | None:
    candidate, key = visit.selection.candidate(visit.model), _key(visit, "failures")

    async def question(log: Log, folder: Path) -> dict[str, object]:
        found = await read_failures(log, folder, candidate, among=_is_unblinded)
        modes = {digest([key, one.title, one.words])[:12]: one for one in found.modes}
        wording = {"trend_of": trend_of, "slices_of": slices_of}
        return {"modes": modes, "report": failures_document(found, candidate), **wording}

    return await visit.site.answers.to(key, question)


def _is_unblinded(case: Profile) -> bool:
    return not case.is_blinded


def _key(visit: Visit, page: str, *others: str) -> tuple[str | None, ...]:
    return page, *map(visit.request.query.get, ("slice", "since", "until", *others))


def _page(visit: Visit, name: str, answer: Answer | None) -> web.Response:
    problem = answer.value if answer and isinstance(answer.value, UserError) else None
    values: dict[str, Any] = answer.value if answer and not problem else {}
    return visit.page(
        f"{name}.html",
        answer=answer,
        problem=problem,
        is_behind=not (answer and visit.site.answers.is_current(answer)),
        **values,
    )
