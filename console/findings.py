"""The pages that show what the commands `gate`, `failures` and `compare` find."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from aiohttp import web
from msgspec import structs

from ..analytics.profiles import Profile
from ..quality.compare.versions.document import versions_document
from ..quality.compare.versions.reading import SliceVersions, read_runs, read_slices
from ..quality.compare.versions.result import VersionComparison
from ..quality.failures.document import failures_document, slices_of, trend_of
from ..quality.failures.reading import read_failures
from ..quality.failures.result import FailureMode
from ..quality.gate.document import gate_document
from ..quality.gate.gating import Assessment, assess
from ..reporting.wording import counted
from ..schemas.errors import UserError
from ..schemas.jsontext import digest
from ..schemas.topics import Topic
from ..streams.log import Log
from .answers import TimedAnswer
from .selection import Selection
from .visit import PageError, Visit

# A page of findings opens without its answer and fills itself in. A list of cases cannot.
_PATIENCE_S, _LIST_PATIENCE_S = 2, 60
_OFFERED_MAX = 100
# An open page sends it as it keeps itself up to date.
_POLL_HEADER = "X-Poll"
_NOTHING_TO_COMPARE = "Choose a slice whose values name two versions, such as prompt=v1 and v2."


async def gate(visit: Visit) -> web.Response:
    candidate, key = visit.selection.candidate(visit.model), _key(visit, "gate")

    async def question(log: Log, folder: Path) -> Assessment:
        asked = visit.site.options.gate_question()
        asked = asked._replace(candidate=candidate, may_name=_is_unblinded)
        return await assess(log, folder, asked)

    # Any file that the graders name may have changed, so whoever loads the page asks anew.
    if _POLL_HEADER not in visit.request.headers:
        visit.site.answers.forget(key)
    answer = await visit.site.answers.to(key, question, _PATIENCE_S)
    return _page(visit, "gate", answer, lambda _, found: {"report": gate_document(found)})


async def failures(visit: Visit) -> web.Response:
    answer = await _failure_modes(visit, _PATIENCE_S)
    return _page(visit, "failures", answer, lambda _, found: found)


async def compare(visit: Visit) -> web.Response:
    """Compares two values of a slice; or, with no slice named, two runs of a store."""
    model, query = visit.model, visit.request.query
    runs = sorted(await visit.log.across_runs().ends(Topic.POLICIES)) if visit.log.run else []
    ways = {"": "Runs" if len(runs) > 1 else "Choose a slice"}
    ways |= {name: f"Slice {name}" for name in model.slice_names()[:_OFFERED_MAX]}
    by = query.get("by", "")
    versions = model.slice_values(by, _OFFERED_MAX) if by else [*map(str, runs)]
    # The form still has the values of the way that was chosen before.
    chosen = [query.get(side, "") for side in ("old", "new")]
    is_chosen = all(_has_version(visit, by, one, runs) for one in chosen)
    old, new = chosen if is_chosen else ["", "", *versions][-2:]
    form = {"ways": ways, "by": by, "old": old, "new": new}
    form["versions"] = [one for one in dict.fromkeys([*versions, old, new]) if one]
    if not old:
        return visit.page("compare.html", answer=None, problem=_NOTHING_TO_COMPARE, **form)
    candidate = visit.selection.candidate(model)

    async def question(log: Log, folder: Path) -> VersionComparison:
        if by:
            return await read_slices(log, folder, SliceVersions(by, old, new), candidate)
        return await read_runs(folder, (int(old), int(new)), candidate)

    key = (*_key(visit, "compare"), by, old, new)
    answer = await visit.site.answers.to(key, question, _PATIENCE_S)
    return _page(visit, "compare", answer, _shown_comparison, **form)


async def with_mode(visit: Visit) -> Selection:
    """The selection, narrowed to the cases that its failure mode had when that was last shown."""
    if not (wanted := visit.selection.fields.get("mode")):
        return visit.selection

    def shown() -> FailureMode | None:
        kept = (one["modes"] for one in visit.site.answers.values() if isinstance(one, dict))
        return next((modes[wanted] for modes in kept if wanted in modes), None)

    if not shown() and not await _failure_modes(visit, _LIST_PATIENCE_S):
        raise PageError(503, "The failure modes are being worked out. Try again in a moment.")
    if not (mode := shown()):
        raise PageError(404, "The failure modes have changed, and this is no longer one of them.")
    numbers = [number for number, _ in visit.model.numbers_of(mode.case_keys)]
    return replace(visit.selection, title=mode.title, only=numbers)


async def _failure_modes(visit: Visit, patience_s: float) -> TimedAnswer | None:
    candidate, key = visit.selection.candidate(visit.model), _key(visit, "failures")

    async def question(log: Log, folder: Path) -> dict[str, object]:
        found = await read_failures(log, folder, candidate, among=_is_unblinded)
        modes = {digest([key, one.title, one.words])[:12]: one for one in found.modes}
        wording = {"trend_of": trend_of, "slices_of": slices_of}
        return {"modes": modes, "report": failures_document(found, candidate), **wording}

    return await visit.site.answers.to(key, question, patience_s)


def _has_version(visit: Visit, by: str, value: str, runs: list[int]) -> bool:
    if not by:
        return value in map(str, runs)
    return bool(visit.model.cases().in_slice(by, [value]).numbers(1))


def _shown_comparison(visit: Visit, found: VersionComparison) -> dict[str, object]:
    flips = [*found.regressions, *found.improvements]
    keys = dict(visit.model.numbers_of([x.case_key for one in flips for x in (one.old, one.new)]))
    blinded = {keys[n] for n in visit.model.cases().having(lambda x: x.is_blinded).among(keys)}
    worse, better = (
        [one for one in some if blinded.isdisjoint([one.old.case_key, one.new.case_key])]
        for some in (found.regressions, found.improvements)
    )
    vetoes = [
        structs.replace(one, case_ids=_unblinded(visit, one.case_ids)) for one in found.new_vetoes
    ]
    shown = structs.replace(found, regressions=worse, improvements=better, new_vetoes=vetoes)
    document = versions_document(shown)
    if hidden := len(flips) - len(worse) - len(better):
        document.notes.append(f"Hidden until their audit: {counted(hidden, 'changed case')}.")
    known = set(keys.values())
    return {"report": document, "worse": [x.new for x in worse if x.new.case_key in known]}


def _unblinded(visit: Visit, case_ids: Sequence[str]) -> list[str]:
    """An example's id would give away the verdict of a case that awaits its audit."""
    named = {one: visit.model.numbered(visit.texts.named(one)) for one in case_ids}
    return [x for x, rows in named.items() if rows and all(_is_unblinded(r.profile) for r in rows)]


def _is_unblinded(case: Profile) -> bool:
    return not case.is_blinded


def _key(visit: Visit, page: str) -> tuple[str | None, ...]:
    return page, *map(visit.request.query.get, ("slice", "since", "until"))


def _page(
    visit: Visit,
    name: str,
    answer: TimedAnswer | None,
    shown: Callable[[Visit, Any], dict[str, object]],
    **form: Any,
) -> web.Response:
    problem = answer.value if answer and isinstance(answer.value, UserError) else None
    values: dict[str, Any] = shown(visit, answer.value) if answer and not problem else {}
    is_behind = not (answer and visit.site.answers.is_current(answer))
    return visit.page(
        f"{name}.html", answer=answer, problem=problem, is_behind=is_behind, **values, **form
    )
