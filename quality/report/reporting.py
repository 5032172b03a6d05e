"""Reads from the log all that a report shows. Nothing is pooled across a change."""

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

from ...analytics.candidate import Candidate
from ...policy.queues import answered, queues_of
from ...review.labels import read_labels
from ...schemas.alerts import Alert, Freeze
from ...schemas.labels import Label, by_case
from ...schemas.records import Case, Decision
from ...schemas.times import Timestamp
from ...streams.log import Log
from ...streams.totals import has_screened, screened_total
from ..backlog import lag_of
from ..deployments import Deployments, Versions, differences, versions_in
from ..freezes import FreezeReason, freeze_reasons, freezes_of, open_alerts
from ..traffic import cases_of, dead_letters_of
from .period import Period


class Change(NamedTuple):
    at: Timestamp
    kind: str
    what: str


@dataclass
class Waiting:
    cases: int = 0
    oldest: Timestamp | None = None

    def add(self, received_at: Timestamp) -> None:
        self.cases += 1
        self.oldest = min(self.oldest or received_at, received_at)


@dataclass
class Reading:
    # Each is the cases of one contract between two freezes or liftings. The one to show is last.
    periods: list[Period] = field(default_factory=list)
    changes: list[Change] = field(default_factory=list)
    screened: int = 0
    is_unfinished: bool = False
    freezes: list[FreezeReason] = field(default_factory=list)
    alerts: list[Alert] = field(default_factory=list)
    # These are states and not rates, so they are of all the periods.
    open_cases: Waiting = field(default_factory=Waiting)
    queues: defaultdict[str, Waiting] = field(default_factory=lambda: defaultdict(Waiting))
    # By stage and cause.
    dead_letters: Counter[tuple[str, str]] = field(default_factory=Counter)
    lag: dict[str, int] = field(default_factory=dict)


async def read_report(log: Log, candidate: Candidate) -> Reading:
    reading = Reading(is_unfinished=log.host == "store" and not log.is_finished())
    deployments = await Deployments.of(log)
    labels = by_case(await read_labels(log))
    freezes = sorted(_freezes(await freezes_of(log)))
    bounds = [change.at for change in freezes]
    periods: dict[tuple[Versions, int], Period] = {}
    async for cases in cases_of(log, candidate, deployments):
        by_period: defaultdict[tuple[Versions, int], list[Decision]] = defaultdict(list)
        for case in cases:
            if isinstance(case, Case):
                reading.open_cases.add(case.received_at)
                continue
            by_period[versions_in(case), bisect_right(bounds, case.received_at)].append(case)
            for route in _queues(case, labels.get(case.case_key, ())) if case.routes else ():
                reading.queues[route].add(case.received_at)
        for key, decisions in by_period.items():
            if key not in periods:
                periods[key] = Period(deployments.policy_of(decisions[0]), labels)
            periods[key].add(decisions)
    order = sorted(periods, key=lambda key: (key[0] == deployments.current, periods[key].last))
    reading.periods = [periods[key] for key in order]
    if reading.periods and await has_screened(log):
        shown = reading.periods[-1]
        shown.allow_for(deployments.sampling_at(shown.last), candidate.slices)
    changes = sorted([*freezes, *_switches(deployments)])
    reading.changes = [change for change in changes if candidate.has_time(change.at)]
    # A tally has no slices, and no graders' versions.
    if len(order) == 1 and not candidate.slices:
        reading.screened = await screened_total(log, order[0][0][0], candidate.has_time)
    async for letters in dead_letters_of(log, candidate):
        reading.dead_letters.update((letter.stage, letter.cause) for letter in letters)
    reading.lag = await lag_of(log)
    reading.freezes, reading.alerts = await freeze_reasons(log), await open_alerts(log)
    return reading


def _queues(decision: Decision, history: Iterable[Label]) -> list[str]:
    said = answered(history, decision.id, decision.disposition, decision.vetoed)
    return queues_of(decision.routes, decision.vetoed, *said)


def _freezes(freezes: Iterable[Freeze]) -> set[Change]:
    """A set, since one lifting can end several."""
    found = set()
    for alert, lift in freezes:
        found.add(Change(alert.at, "frozen", f"{alert.owner or alert.kind}: {alert.message}"))
        if lift:
            found.add(Change(lift.at, "unfrozen", f"{lift.owner}: {lift.message}"))
    return found


def _switches(deployments: Deployments) -> Iterable[Change]:
    for old, new in pairwise(deployments.history):
        if changed := differences(old.versions, new.versions):
            yield Change(new.at, "deployed", f"{new.file.policy_id}: {', '.join(changed)} changed")
