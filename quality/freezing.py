"""A person's freeze, and their lifting of freezes, on either host."""

from ..graders.loading import logged_masker
from ..schemas import times
from ..schemas.alerts import FREEZE, Alert
from ..schemas.errors import UserError
from ..schemas.jsontext import digest
from ..schemas.requests import NAME_CHARS_MAX, TEXT_CHARS_MAX, signature
from ..schemas.topics import Topic
from ..streams.log import Log, records_of
from .freezes import alert_history


async def set_freeze(log: Log, owner: str, reason: str) -> Alert:
    alert = await _signed(log, owner, reason, lifts=[])
    await _append(log, alert)
    return alert


async def lift_freezes(log: Log, owner: str, reason: str) -> list[Alert]:
    """Returns those that were lifted. The record names them, so one set meanwhile stands."""
    standing = (await alert_history(log)).standing()
    lift = await _signed(log, owner, reason, lifts=[alert.id for alert in standing])
    if standing:
        await _append(log, lift)
    return standing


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


async def _append(log: Log, alert: Alert) -> None:
    # In a store, the latest run, so that a lift is read after the freezes that it names.
    await log.across_runs().append(Topic.ALERTS, [alert])
