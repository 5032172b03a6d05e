"""What the forms of a case's page do: agree, label and override."""

from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from operator import attrgetter

from aiohttp import web

from ..policy.queues import agreeing_label
from ..review.labelling import give_label, label_for
from ..review.overrides import override_for, send_override
from ..schemas import times
from ..schemas.errors import UserError
from ..schemas.jsontext import JsonObject
from ..schemas.labels import DISPOSITION
from ..schemas.records import Decision, Override
from ..schemas.topics import Topic
from ..streams.log import LastDecisions, OverrideRefused
from .case_page import Opened, case_page, open_case, path_after
from .exposures import has_seen
from .overview import DAY_S
from .visit import PageError, Visit

Form = Mapping[str, str]

_EXPIRIES_S = {"day": DAY_S, "week": 7 * DAY_S, "month": 30 * DAY_S}
_CHANGED = "Nothing was saved: this case changed while you had it open."


async def act(visit: Visit) -> web.Response:
    sent = await visit.request.post()
    form = {name: value.replace("\r\n", "\n") for name, value in sent.items() if type(value) is str}
    if not visit.site.access.sent_this_form(visit.request, form.get("form_token", "")):
        raise PageError(403, "This form did not come from the console. Open the case again.")
    opened, action = await open_case(visit), form.get("do", "")
    if action not in _ACTIONS:
        raise PageError(400, f"do is one of {', '.join(_ACTIONS)}.")
    try:
        _require_a_writer(visit)
        await _ACTIONS[action](visit, opened, form)
    except UserError as error:
        status = getattr(error, "status", 409 if isinstance(error, OverrideRefused) else 400)
        return await case_page(visit, await open_case(visit), PageError(status, str(error)), form)
    # A queue moves on. After a label the case stays, since its verdict may just have been shown.
    key, moves_on = opened.row.case_key, visit.selection.queue and action != "label"
    path = path_after(visit, opened.row) if moves_on else f"/case/{key}"
    raise web.HTTPSeeOther(visit.selection.href(path, done=action, of=key))


async def _agree(visit: Visit, opened: Opened, form: Form) -> None:
    verdict = agreeing_label(opened.row.profile.disposition, opened.row.profile.vetoed)
    if verdict is None and form.get("decision") == opened.history.decision.id:
        raise PageError(400, "The policy gave no verdict to agree with. Override it instead.")
    override = opened.history.decision.override
    # Or it would read as agreement with the policy, which may have said the opposite.
    rationale = f"Agrees with the override by {override.owner}." if override else ""
    async with _as_seen(visit, opened, form):
        await _give(visit, opened, {"label": verdict, "rationale": rationale})


async def _label(visit: Visit, opened: Opened, form: Form) -> None:
    """A label replaces nobody else's, so it is accepted even if the case has changed."""
    is_blind = opened.row.profile.is_audited and not has_seen(visit, opened.row.case_key)
    fields = {
        "criterion": form.get("criterion", DISPOSITION),
        "label": form.get("label"),
        "rationale": form.get("rationale", ""),
        "mark": form.get("mark") or None,
        "decision_id": form.get("decision"),
        # By the page that they had, as another reviewer may have unblinded the case meanwhile.
        "blind": "blind" in form and is_blind,
    }
    await _give(visit, opened, fields)


async def _override(visit: Visit, opened: Opened, form: Form) -> None:
    row, expiry_s = opened.row, _EXPIRIES_S.get(form.get("expires", ""))
    fields = {name: form.get(name, "") for name in ("to", "reason", "evidence")} | {
        "owner": visit.reviewer,
        "expires_at": times.after(times.now(), expiry_s) if expiry_s else None,
    }
    override = override_for(opened.history, visit.masker, fields)
    last = LastDecisions(
        {row.case_key: opened.history.decision}, row.decision.partition, _read_to(visit, opened)
    )
    if _was_saved(override, opened.history.decision, form):
        return
    async with _as_seen(visit, opened, form):
        try:
            await send_override(visit.log, override, last)
        except OverrideRefused:
            await visit.follower.wait_for(lambda: _has_changed(visit, opened), timeout_s=2)
            raise
        await visit.follower.wait_for(lambda: _has_changed(visit, opened))


_ACTIONS = {"agree": _agree, "label": _label, "override": _override}


async def _give(visit: Visit, opened: Opened, fields: JsonObject) -> None:
    decision, key = opened.history.decision, opened.row.case_key
    label = label_for(decision, visit.masker, {**fields, "by": visit.reviewer})
    await give_label(visit.log, opened.history, opened.labels, label)

    def stands() -> bool:
        own = [x for x in visit.model.labels(key) if x.by == label.by]
        return [x.id for x in own if x.criterion == label.criterion][-1:] == [label.id]

    await visit.follower.wait_for(stands)


def _was_saved(sent: Override, decision: Decision, form: Form) -> bool:
    """Whether this form was sent before, and only its answer was lost."""
    said = attrgetter("owner", "to", "reason", "evidence")
    is_next = decision.supersedes == form.get("decision")
    return is_next and decision.override is not None and said(decision.override) == said(sent)


@asynccontextmanager
async def _as_seen(visit: Visit, opened: Opened, form: Form) -> AsyncIterator[None]:
    """Of the reviewers who saw a case in one state, only the first may agree or override."""
    _require_as_seen(visit, opened, form)
    saving, state = visit.site.saving, f"{opened.history.decision.id}.{len(opened.labels)}"
    if state in saving or _has_changed(visit, opened):
        who = saving.get(state, "Someone")
        await visit.follower.wait_for(lambda: _has_changed(visit, opened))
        raise PageError(409, f"{_CHANGED} {who} has just reviewed it.")
    saving[state] = visit.reviewer
    try:
        yield
    except BaseException:
        del saving[state]
        raise
    # While the read model is behind, this entry is all that shows the change.
    if _has_changed(visit, opened):
        del saving[state]


def _has_changed(visit: Visit, opened: Opened) -> bool:
    now, labels = visit.model.case(opened.row.case_key), visit.model.labels(opened.row.case_key)
    return not now or (now.decision.id, labels) != (opened.row.decision.id, opened.labels)


def _require_as_seen(visit: Visit, opened: Opened, form: Form) -> None:
    """Refuse a form if the case changed while it was open. The resolver settles any race."""
    decision = opened.history.decision
    if opened.hidden:
        raise PageError(409, "This case awaits its audit. Give your own verdict first.")
    if form.get("decision") != decision.id:
        by = f", by {decision.override.owner}" if decision.override else ""
        change = f"It is now {decision.disposition}, at revision {decision.revision}{by}."
    elif form.get("seen") != str(len(opened.labels)) and opened.labels:
        last = opened.labels[-1]
        change = f"{last.by} has labelled its {last.criterion} {last.label}."
    else:
        return
    raise PageError(409, f"{_CHANGED} {change}")


def _read_to(visit: Visit, opened: Opened) -> int:
    """The offset in `dispositions` up to which the case is known to have no later revision."""
    row = opened.row
    if visit.model.case(row.case_key) != row:
        return row.decision.offsets[-1] + 1
    return visit.model.cache.read_to(Topic.DISPOSITIONS)[row.decision.partition]


def _require_a_writer(visit: Visit) -> None:
    if visit.log.is_archive:
        raise PageError(403, "An archive is read-only.")
    if visit.reviewer:
        return
    if header := visit.site.access.reviewer_header:
        raise PageError(403, f"The proxy did not send your name in {header}, so nothing was saved.")
    raise PageError(400, "Give your name first, so that this can be signed.")
