"""A person's freeze, and their lifting of freezes."""

from msgspec import Struct

from ..analytics.alerts import AlertHistory
from ..graders.loading import logged_masker
from ..reporting.document import Document
from ..schemas import times
from ..schemas.alerts import FREEZE, Alert
from ..schemas.errors import UserError
from ..schemas.jsontext import digest
from ..schemas.requests import NAME_CHARS_MAX, TEXT_CHARS_MAX, signature
from ..schemas.topics import Topic
from ..streams.log import Log, records_of


class Lifting(Struct):
    lifted: list[Alert]
    # The lifted freezes whose alerts had not ended.
    still_open: list[Alert]


async def set_freeze(log: Log, owner: str, reason: str) -> Alert:
    alert = await _signed(log, owner, reason, lifts=[])
    await _append(log, alert)
    return alert


async def lift_freezes(log: Log, owner: str, reason: str) -> Lifting:
    """The record names the freezes that it lifts, so one that is set meanwhile stays in force."""
    history = await AlertHistory.with_losses(log)
    lifted = history.in_force()
    lift = await _signed(log, owner, reason, lifts=[alert.id for alert in lifted])
    if lifted:
        # A loss may not be logged yet, and to log one twice changes nothing.
        await _append(log, *(loss for loss in history.losses() if loss.lost), lift)
    return Lifting(lifted, [alert for alert in lifted if alert in history.open.values()])


def freeze_document(alert: Alert) -> Document:
    return Document(
        "freeze", f'Frozen by {alert.owner}. The gate is shut until "vetoline unfreeze".'
    )


def lifting_document(done: Lifting) -> Document:
    lifted = [f"Lifted {x.kind} ({x.subject}) of {x.at}: {x.message}" for x in done.lifted]
    notes = [
        f"The alert {alert.kind} ({alert.subject}) had not ended. It will not freeze again."
        for alert in done.still_open
    ]
    return Document("unfreeze", "\n".join(lifted) or "Nothing is frozen.", notes=notes)


async def _signed(log: Log, owner: str, reason: str, lifts: list[str]) -> Alert:
    for name, text, limit in (("owner", owner, NAME_CHARS_MAX), ("reason", reason, TEXT_CHARS_MAX)):
        if not text.strip() or len(text) > limit:
            raise UserError(f"--{name} must not be blank, nor longer than {limit:,} characters.")
    masker = logged_masker(await records_of(log, Topic.POLICIES))
    # An argument that is not UTF-8 could not be written.
    owner, reason = (text.encode(errors="replace").decode() for text in (owner, reason))
    owner, reason, now = signature(owner, masker.value), masker.text(reason.strip()), times.now()
    return Alert(
        id=digest([owner, reason, lifts, now]),
        state="end" if lifts else "begin",
        kind=FREEZE,
        # The sinks show the subject, and it matters who did this.
        subject=owner,
        message=reason,
        freezes=not lifts,
        owner=owner,
        lifts=lifts,
        at=now,
    )


async def _append(log: Log, *alerts: Alert) -> None:
    # In a store, the latest run, so that a lift is read after the freezes that it names.
    await log.across_runs().append(Topic.ALERTS, alerts)
