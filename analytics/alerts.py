"""Folds the `alerts` topic into the alerts that are open and the freezes that are in force."""

from collections.abc import Iterable
from typing import Self

from ..schemas import times
from ..schemas.alerts import FREEZE, LOST, Alert, Freeze
from ..schemas.topics import Topic
from ..streams.log import Log, records_of


class AlertHistory:
    def __init__(self) -> None:
        # By id, oldest first. A repeat has the id of the first, and changes nothing.
        self.logged: dict[str, Alert] = {}
        self.freezes: dict[str, Freeze] = {}
        # By kind and subject.
        self.open: dict[tuple[str, str], Alert] = {}
        self.last_ids: dict[tuple[str, str], str] = {}

    @classmethod
    async def of(cls, log: Log) -> Self:
        # A new run in a store lifts nothing.
        history, log = cls(), log.across_runs()
        history.add(alerts := await records_of(log, Topic.ALERTS))
        # A lifting ends every freeze before it, those that have been removed included.
        may_hide_one = log.host == "kafka" and not any(alert.lifts for alert in alerts)
        if may_hide_one and (removed := sum((await log.starts(Topic.ALERTS)).values())):
            history.add([_unknown_freeze(removed)])
        return history

    @classmethod
    async def with_losses(cls, log: Log) -> Self:
        """Like `of`, with any loss that no worker has logged yet. On Kafka that takes longer."""
        # Asked first, since a worker may log a loss and go past it meanwhile.
        losses = await log.unlogged_losses()
        history = await cls.of(log)
        history.add(losses)
        return history

    def add(self, alerts: Iterable[Alert]) -> None:
        for alert in alerts:
            if alert.id in self.logged:
                continue
            self.logged[alert.id] = alert
            self.last_ids[alert.kind, alert.subject] = alert.id
            if alert.freezes:
                self.freezes[alert.id] = Freeze(alert)
            for freeze in self.in_force() if alert.lifts else ():
                if freeze.id in alert.lifts:
                    self.freezes[freeze.id] = Freeze(freeze, alert)
            if alert.state == "end":
                self.open.pop((alert.kind, alert.subject), None)
            elif alert.kind not in (FREEZE, LOST):
                self.open[alert.kind, alert.subject] = alert

    def in_force(self) -> list[Alert]:
        """The freezes that nobody has lifted, oldest first."""
        return [alert for alert, lift in self.freezes.values() if lift is None]

    def losses(self) -> list[Alert]:
        """The alerts of lost records that nobody has dismissed."""
        return [alert for alert in self.in_force() if alert.kind == LOST]

    @property
    def lost_records(self) -> int:
        return sum(one.stop - one.start for alert in self.losses() for one in alert.lost)

    def is_lifted(self, alert_id: str) -> bool:
        return alert_id in self.freezes and self.freezes[alert_id].lift is not None


def _unknown_freeze(removed: int) -> Alert:
    message = (
        "Retention removed alerts, and a freeze may be among them. "
        '"vetoline retention" sets the topics so that alerts are kept.'
    )
    return Alert(
        id=f"removed-{removed}",
        state="begin",
        kind=LOST,
        subject=Topic.ALERTS.value,
        message=message,
        freezes=True,
        # Nobody knows when.
        at=times.from_epoch_ms(0),
    )
