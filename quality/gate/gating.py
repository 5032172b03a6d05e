"""Reads from the log all that the gate rests on."""

from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

from ...analytics.candidate import Candidate
from ...policy.contract import Contract, ContractSpec
from ...policy.file import Gate
from ...review.labels import read_labels
from ...schemas.alerts import FREEZE, Alert
from ...schemas.labels import by_case
from ...schemas.records import Case, Decision
from ...streams.log import Log
from ...streams.totals import screened_total
from ..backlog import not_taken_in
from ..calibration.saved import standings
from ..deployments import Deployments, Versions, differences, versions_for, versions_in
from ..freezes import FreezeReason, freeze_reasons, freezes_of
from ..traffic import cases_of, dead_letters_of, is_lost_output
from .findings import Evidence, Finding, findings_of
from .parts import PartSorter, is_measured_pass
from .pass_bound import Correction
from .stand_in import StandIn, stand_in

_EXAMPLES_MAX = 10


@dataclass
class Reading:
    gate: Gate
    candidate: Candidate
    evidence: Evidence = field(default_factory=lambda: Evidence([]))
    findings: list[Finding] = field(default_factory=list)
    # Each of these three shuts the gate, whatever the findings.
    freezes: list[FreezeReason] = field(default_factory=list)
    is_unfinished: bool = False
    # What differs between the contract asked about and the one that graded last.
    changed: list[str] = field(default_factory=list)
    correction: Correction = "none"
    why_no_calibration: str = ""
    # The monitor's last freeze, from which the bound begins again.
    change: Alert | None = None
    vetoed_ids: list[str] = field(default_factory=list)
    # Passes that are "overridden" or "unmeasured"; of other contracts, "earlier(_vetoes)".
    noted: Counter[str] = field(default_factory=Counter)

    @property
    def is_open(self) -> bool:
        is_barred = self.freezes or self.is_unfinished or self.changed
        return not is_barred and all(finding.holds for finding in self.findings)


async def read_gate(
    log: Log,
    deployments: Deployments,
    contract: ContractSpec,
    candidate: Candidate,
    each: Mapping[str, Sequence[str]],
    calibration: Path | None,
) -> Reading:
    gate, wanted = contract.file.gate, versions_for(contract)
    current = deployments.current or wanted
    reading = Reading(gate, candidate, changed=differences(current, wanted))
    # Asked first: a run that ends during the reading has not all been read.
    is_finished = log.is_finished()
    reading.is_unfinished = log.host == "store" and not is_finished
    reading.change = await _last_change(log, candidate)
    judges = judges_in_pass_rate(contract)
    evidence = reading.evidence
    evidence.slices = candidate.slices
    evidence.not_taken_in = await not_taken_in(log, candidate.until)
    labels = by_case(await read_labels(log))
    bound_since = reading.change.at if reading.change else ""
    with closing(PartSorter(each, deployments, labels, judges, bound_since)) as sorter:
        async for cases in cases_of(log, candidate, deployments):
            sorter.add([case for case in cases if _take(reading, case, current)])
        evidence.parts = sorter.parts()
    async for letters in dead_letters_of(log, candidate):
        own = (letter for letter in letters if letter.at >= deployments.current_since)
        evidence.unreadable += sum(map(is_lost_output, own))
    evidence.screened = await screened_total(log, current[0], candidate.has_time)
    evidence.samplings = deployments.samplings_during(candidate)
    odds_missed = {}
    if judges and gate.min_pass_rate is not None:
        reading.correction = "audit"
        # Labels on this very traffic are never passed over for a kinder calibration.
        if not evidence.has_labels:
            found = _stand_in(contract, judges, reading, calibration if is_finished else None)
            odds_missed, reading.why_no_calibration = found
            reading.correction = "calibration" if odds_missed else "audit"
    reading.findings = list(findings_of(gate, evidence, reading.correction, odds_missed))
    # Asked last, so that a freeze set during the reading is seen.
    reading.freezes = await freeze_reasons(log, contract.file.sentinels)
    return reading


def judges_in_pass_rate(contract: ContractSpec) -> list[str]:
    required = contract.policy.rules.required
    return [
        j.name
        for j in contract.specs
        if j.is_judge and (j.severity != "info" or j.name in required)
    ]


def _take(reading: Reading, case: Decision | Case, current: Versions) -> bool:
    """Whether it is of the current contract. What is worth a word is noted on the way."""
    if isinstance(case, Case):
        return True
    if versions_in(case) != current:
        reading.noted.update(earlier=1, earlier_vetoes=case.vetoed)
        return False
    if case.vetoed:
        reading.evidence.vetoes += 1
        reading.vetoed_ids += [case.case_id] if len(reading.vetoed_ids) < _EXAMPLES_MAX else []
    if case.disposition == "pass" and case.override:
        reading.noted["overridden"] += 1
    elif case.disposition == "pass" and not is_measured_pass(case):
        reading.noted["unmeasured"] += 1
    return True


async def _last_change(log: Log, candidate: Candidate) -> Alert | None:
    """A person's freeze is not one, or freezing would be a way to forget failures."""
    alerts = (freeze.alert for freeze in await freezes_of(log))
    changes = [alert for alert in alerts if alert.kind != FREEZE and candidate.has_time(alert.at)]
    return max(changes, key=lambda alert: alert.at, default=None)


def _stand_in(
    contract: ContractSpec, judges: Sequence[str], reading: Reading, path: Path | None
) -> StandIn:
    if path is None or not isinstance(contract, Contract):
        return StandIn({}, "it needs a finished run, and the graders file that it lies beside")
    aggregate = contract.policy.rules.aggregate
    has_table = bool(aggregate and aggregate.table)
    alpha = 1 - reading.gate.confidence
    return stand_in(standings(contract, path), judges, has_table, reading.evidence, alpha)
