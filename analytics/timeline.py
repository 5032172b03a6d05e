"""What was in force when a case was received: the contract, the sampling and the freezes."""

from bisect import bisect_right
from collections.abc import Iterator, Mapping
from itertools import pairwise
from typing import Literal

from msgspec import Struct

from ..policy.sampling import is_sampled, keeps_all, rate_for
from ..schemas.alerts import LOST
from ..schemas.jsontext import digest
from ..schemas.records import Case
from ..schemas.times import Timestamp
from .alerts import AlertHistory
from .deployments import Deployments, differences


class Milestone(Struct, frozen=True, order=True):
    """A change across which rates are not compared."""

    at: Timestamp
    kind: Literal["deployed", "frozen", "unfrozen"]
    what: str


class Timeline:
    def __init__(self, deployments: Deployments, alerts: AlertHistory) -> None:
        self.deployments = deployments
        self.alerts = alerts
        # A set, since one lifting can end several freezes.
        self.milestones = sorted({*self._switches(), *self._freezes()})
        self._period_starts = ["", *(one.at for one in self.milestones if one.kind != "deployed")]
        self._keeps_all = all(keeps_all(one.file.sampling) for one in deployments.history)

    def period_start(self, received_at: Timestamp) -> Timestamp:
        return self._period_starts[bisect_right(self._period_starts, received_at) - 1]

    def stratum(
        self, key: str, received_at: Timestamp, slices: Mapping[str, str], probability: float
    ) -> float | None:
        """A case's sampling rate, if the case belongs to the random sample at that rate.

        Screening keeps every veto, whatever its draw. A bound takes one only if the draw would
        have kept it, so that it weighs what its neighbours do. `key` names the conversation, or a
        lone case: ids can be masked alike, and any draw of the same chance will do.
        """
        if probability < 1 or self._keeps_all:
            return probability
        rate = rate_for(self.deployments.sampling_at(received_at), slices)
        drawn = Case(id=key, case_key=key, item={}, sample={}, received_at=received_at)
        return rate if is_sampled(drawn, rate) else None

    def turning_points(self) -> set[str]:
        """Each is a time, a space and a digest. Cases from that time on depend on the change."""
        points = {f"{at} freeze" for at in self._period_starts[1:]}
        last = None
        for one in self.deployments.history:
            now = digest([one.versions, one.file.sampling.rate, one.file.sampling.by_slice])
            # The first deployment stands for the time before it too.
            points |= {f"{one.at if last else ''} {now}"} if now != last else set()
            last = now
        return points

    def _switches(self) -> Iterator[Milestone]:
        for old, new in pairwise(self.deployments.history):
            if changed := ", ".join(differences(old.versions, new.versions)):
                yield Milestone(new.at, "deployed", f"{new.file.policy_id}: {changed} changed")

    def _freezes(self) -> Iterator[Milestone]:
        for alert, lift in self.alerts.freezes.values():
            if alert.kind == LOST:  # It changes nothing about how the other cases are graded.
                continue
            yield Milestone(alert.at, "frozen", f"{alert.owner or alert.kind}: {alert.message}")
            if lift:
                yield Milestone(lift.at, "unfrozen", f"{lift.owner}: {lift.message}")
