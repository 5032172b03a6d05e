"""Folds the `alerts` topic into the alerts that are open and the freezes that are in force."""

from collections.abc import Iterable
from typing import Self

from ..schemas.alerts import FREEZE, Alert, Freeze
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
        history = cls()
        # A new run in a store lifts nothing.
        history.add(await records_of(log.across_runs(), Topic.ALERTS))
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
            elif alert.kind != FREEZE:
                self.open[alert.kind, alert.subject] = alert

    def in_force(self) -> list[Alert]:
        """The freezes that nobody has lifted, oldest first."""
        return [alert for alert, lift in self.freezes.values() if lift is None]

    def is_lifted(self, alert_id: str) -> bool:
        return alert_id in self.freezes and self.freezes[alert_id].lift is not None
