"""Why the measurement cannot be trusted just now, for the gate, reports and the console."""

from typing import Literal, NamedTuple

from ..policy.file import Sentinels
from ..schemas import times
from ..schemas.alerts import LOST, Alert, Checkpoint
from ..schemas.times import Timestamp
from ..schemas.topics import Topic
from ..streams.log import Log
from .alerts import AlertHistory

# A monitor may miss three rounds. The bounds allow for a restart, and for rare rounds.
_SILENT_ROUNDS = 3
_SILENCE_S_MIN, _SILENCE_S_MAX = 10, 120


class FreezeReason(NamedTuple):
    code: Literal["frozen", "lost", "monitor_silent"]
    # Whole sentences, with the cure.
    message: str
    # What set the freeze.
    alert: Alert | None = None


async def freeze_reasons(
    log: Log, alerts: AlertHistory, sentinels: Sentinels | None, now: Timestamp | None = None
) -> list[FreezeReason]:
    """Each shuts the gate. With `sentinels`, a live stream must also have a working monitor."""
    reasons = [_frozen(alert) for alert in alerts.in_force()]
    now = now or times.now()
    if sentinels and log.is_live and (silence := await _silence(log, sentinels, now)):
        reasons.append(silence)
    return reasons


async def last_checkpoint(log: Log) -> Checkpoint | None:
    last = {n: max(0, end - 1) for n, end in (await log.ends(Topic.CHECKPOINTS)).items()}
    found = [e.record async for batch in log.read(Topic.CHECKPOINTS, start=last) for e in batch]
    return max(found, key=lambda checkpoint: checkpoint.at, default=None)


def _frozen(alert: Alert) -> FreezeReason:
    if alert.kind == LOST:
        again = " Send their outputs again if you can." * bool(alert.lost)
        cure = 'Dismiss the loss with "vetoline unfreeze --owner NAME --reason TEXT".'
        return FreezeReason("lost", f"{alert.message}{again} {cure}", alert)
    cause = f"by {alert.owner}" if alert.owner else f"by the alert {alert.kind}"
    message = (
        f"Frozen {cause} at {alert.at}: {alert.message.rstrip('.')}. "
        'Lift it with "vetoline unfreeze --owner NAME --reason TEXT".'
    )
    return FreezeReason("frozen", message, alert)


async def _silence(log: Log, sentinels: Sentinels, now: Timestamp) -> FreezeReason | None:
    checkpoint = await last_checkpoint(log)
    since = checkpoint.watched_to if checkpoint else None
    allowed_s = min(max(_SILENT_ROUNDS * sentinels.every_seconds, _SILENCE_S_MIN), _SILENCE_S_MAX)
    if since and now <= times.after(since, allowed_s):
        return None
    what = f"has not been up to date since {since}" if since else "has never reported"
    message = (
        f"The policy has sentinels, but the monitor {what}. "
        'Run "vetoline serve --role monitor", or see why it has stalled.'
    )
    return FreezeReason("monitor_silent", message)
