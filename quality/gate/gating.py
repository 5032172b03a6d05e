"""Asks the read model for all that the gate rests on."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from ...analytics.alerts import AlertHistory
from ...analytics.cache import OnProgress
from ...analytics.candidate import Candidate
from ...analytics.case_set import CaseSet
from ...analytics.deployments import Deployments, differences, versions_for
from ...analytics.freezes import FreezeReason, freeze_reasons
from ...analytics.model import ReadModel, current_model, ignore_progress
from ...policy.contract import Contract, ContractSpec
from ...policy.file import Gate
from ...policy.logged import logged_graders
from ...schemas.alerts import FREEZE, LOST, Alert
from ...schemas.errors import UserError
from ...schemas.times import Timestamp
from ...streams.contract_files import load_contract, logged_contract, origin_of
from ...streams.log import Log
from ..calibration.saved import calibration_path, calibration_statuses
from .audit import Counting
from .blind_spots import (
    BlindSpot,
    confirmed_misses,
    example_ids,
    missed_failures,
    mostly_failed,
    never_applied,
    only_info,
    sampled_vetoes,
    unsliced_vetoes,
)
from .findings import GateEvidence, GateFinding, findings_of
from .parts import EVERY_VALUE, parts_of
from .pass_bound import Correction
from .stand_in import StandIn, stand_in


class GateQuestion(NamedTuple):
    candidate: Candidate
    # Slices of which every value must clear by itself, besides those that the policy names.
    each: Sequence[str] = ()
    # Without a file, the logged graders or policy are taken.
    graders: Path | None = None
    policy: Path | None = None
    judge_model: str | None = None
    # False if a run was named, which a later `grade` cannot be mistaken for.
    wants_latest: bool = True
    # True if nobody named the policy file, and it was only found at hand.
    found_policy: bool = False


@dataclass
class Assessment:
    """What the gate found, before it is put into words."""

    gate: Gate
    candidate: Candidate
    run: int | None
    evidence: GateEvidence
    # Each of these five shuts the gate, whatever the findings.
    is_unfinished: bool
    # What differs between the contract asked about and the one that graded last.
    changed: list[str]
    # When a later `grade` began that made no run.
    failed_grade_at: Timestamp | None
    blind_spots: list[BlindSpot]
    freezes: list[FreezeReason] = field(default_factory=list)
    findings: list[GateFinding] = field(default_factory=list)
    # The records that retention removed unread, and that nobody has dismissed.
    lost: int = 0
    correction: Correction = "none"
    why_no_calibration: str = ""
    # The monitor's last freeze, from which the bound begins again.
    change: Alert | None = None
    vetoed_ids: list[str] = field(default_factory=list)
    failed_ids: list[str] = field(default_factory=list)
    # Passes that are "overridden" or "unmeasured"; of other contracts, "earlier(_vetoes)";
    # decisions that have "expired"; and "failed_calls".
    noted: Counter[str] = field(default_factory=Counter)
    # The required graders that applied to none of the candidate's cases.
    unapplied: list[str] = field(default_factory=list)

    @property
    def is_open(self) -> bool:
        is_stale = self.is_unfinished or self.changed or self.failed_grade_at
        is_barred = is_stale or self.freezes or self.blind_spots
        return not is_barred and all(finding.holds for finding in self.findings)


async def assess(
    log: Log, folder: Path, asked: GateQuestion, on_progress: OnProgress = ignore_progress
) -> Assessment:
    """`folder` is where the read model is kept."""
    own = asked.graders and load_contract(asked.graders, asked.policy, asked.judge_model)
    # Asked first: a run that ends during the update has not all been read.
    is_finished = log.is_finished()
    unread = await log.unread_outputs(asked.candidate.until)
    async with current_model(log, folder, on_progress) as model:
        contract = own or _logged_contract(model.deployments, asked.policy)
        found = _counted(model, contract, asked, log.run, log.host == "store" and not is_finished)
    found.evidence.not_taken_in = unread
    judges, odds_missed = counting_graders(contract).judges, {}
    if judges and found.gate.min_pass_rate is not None:
        # Labels on this very traffic are never passed over for a kinder calibration.
        if not found.evidence.has_labels:
            path = calibration_path(asked.graders) if asked.graders and is_finished else None
            odds_missed, found.why_no_calibration = _stand_in(contract, judges, found, path)
        found.correction = "calibration" if odds_missed else "audit"
    found.findings = list(findings_of(found.gate, found.evidence, found.correction, odds_missed))
    # Read again, so that a freeze set during the update is seen.
    alerts = await AlertHistory.with_losses(log)
    found.freezes = await freeze_reasons(log, alerts, contract.file.sentinels)
    found.lost = alerts.lost_records
    return found


def counting_graders(contract: ContractSpec) -> Counting:
    required = contract.policy.rules.required
    specs = [one for one in contract.specs if one.severity != "info" or one.name in required]
    return Counting(
        checks=[one.name for one in specs if not one.is_judge],
        judges=[one.name for one in specs if one.is_judge],
    )


def _counted(
    model: ReadModel,
    contract: ContractSpec,
    asked: GateQuestion,
    run: int | None,
    is_unfinished: bool,
) -> Assessment:
    gate, candidate, wanted = contract.file.gate, asked.candidate, versions_for(contract)
    current = model.deployments.current or wanted
    every = model.cases(candidate)
    cases = every.having(lambda case: case.is_pending or case.versions == current)
    # Workers with other files, such as a canary, may have decided a part of its traffic.
    beside = every.decided().received(model.deployments.current_since, None).profiles()
    deciding = {current, *(case.versions for case in beside)}
    live = every.decided().having(lambda case: case.versions in deciding)
    earlier = every.decided().having(lambda case: case.versions != current)
    vetoed = live.having(lambda case: case.vetoed)
    failed = cases.having(lambda case: case.disposition == "fail" and not case.vetoed)
    labelled = cases.having(lambda case: case.is_audited and (case.blind_verdicts or case.marks))
    change = _last_change(model.alerts, candidate)
    each, graders = _slices_to_clear(gate, asked), counting_graders(contract)
    evidence = GateEvidence(
        parts_of(cases, each, graders, change.at if change else "", gate.count_copies),
        candidate.slices,
        model.deployments.samplings_during(candidate),
        vetoes=vetoed.size(),
        failures=failed.size(),
        has_labels=bool(labelled.numbers(1)),
        skipped=model.skipped_outputs(candidate),
        unreadable=model.unreadable_outputs(candidate),
        screened=model.screened(current[0], candidate),
    )
    rules, changed = contract.policy.rules, differences(current, wanted)
    if not changed and _has_other_limits(model.deployments, contract, asked):
        changed = ["the policy"]
    traffic = model.cases().having(lambda case: case.versions == current)
    any_slice = model.cases(replace(candidate, slices={})).having(lambda c: c.versions in deciding)
    failed_calls = model.failed_calls(candidate)
    blind_spots = [
        # Graders that did not grade these cases are reported as changed.
        *(() if changed else never_applied(rules, traffic.profiles())),
        *only_info(rules),
        *confirmed_misses(rules, live),
        *missed_failures(contract, cases),
        *sampled_vetoes(contract, evidence),
        *unsliced_vetoes(candidate.slices, any_slice),
        *mostly_failed(failed_calls, any_slice.size() + evidence.screened if failed_calls else 0),
    ]
    return Assessment(
        gate,
        candidate,
        run,
        evidence,
        is_unfinished,
        changed,
        model.last_attempt if asked.wants_latest else None,
        blind_spots,
        change=change,
        vetoed_ids=example_ids(vetoed),
        failed_ids=example_ids(failed),
        noted=_worth_noting(cases, earlier)
        + Counter(expired=model.expired_decisions, failed_calls=failed_calls),
        unapplied=[one.grader for one in never_applied(rules, cases.decided().profiles())],
    )


def _has_other_limits(
    deployments: Deployments, contract: ContractSpec, asked: GateQuestion
) -> bool:
    """The gate's limits are in no digest, so another policy's could stand in for the right ones."""
    if not deployments.history:
        return False
    logged = [one.body for one in deployments.definitions if one.kind == "policy"]
    deployed, origin = deployments.history[-1].file, logged[-1].get("origin")
    is_stray = asked.found_policy and asked.policy and origin not in (None, origin_of(asked.policy))
    has_other_id = deployed.policy_id != contract.file.policy_id
    return has_other_id or bool(is_stray and deployed.gate != contract.file.gate)


def _worth_noting(cases: CaseSet, earlier: CaseSet) -> Counter[str]:
    passes = cases.having(lambda case: case.disposition == "pass")
    return Counter(
        earlier=earlier.size(),
        earlier_vetoes=earlier.having(lambda case: case.vetoed).size(),
        overridden=passes.having(lambda case: case.before_override).size(),
        unmeasured=passes.having(lambda case: not case.is_measured_pass).size(),
    )


def _logged_contract(deployments: Deployments, policy: Path | None) -> ContractSpec:
    if not deployments.history:
        raise UserError('No graders are here or in the log. Run "vetoline serve" first.')
    if policy:
        return logged_contract(deployments.definitions, policy)
    last = deployments.history[-1]
    contract = ContractSpec(logged_graders(deployments.definitions), last.file)
    # The rules as they were logged, which an earlier release may have made by other defaults.
    contract.policy = deployments.policy(last.versions[0])
    return contract


def _slices_to_clear(gate: Gate, asked: GateQuestion) -> dict[str, list[str]]:
    """Values that are selected together must each clear, or a large one would carry a small."""
    slices = gate.slices | {name: [*gate.slices.get(name, []), EVERY_VALUE] for name in asked.each}
    for name, values in asked.candidate.slices.items():
        if len(values) > 1 or name in slices:
            slices[name] = list(values)
    return slices


def _last_change(alerts: AlertHistory, candidate: Candidate) -> Alert | None:
    """The monitor's last freeze. A person's does not count, or it could erase failures."""
    frozen = (freeze.alert for freeze in alerts.freezes.values())
    changes = [
        alert
        for alert in frozen
        if alert.kind not in (FREEZE, LOST) and candidate.has_time(alert.at)
    ]
    return max(changes, key=lambda alert: alert.at, default=None)


def _stand_in(
    contract: ContractSpec, judges: Collection[str], found: Assessment, path: Path | None
) -> StandIn:
    if path is None or not isinstance(contract, Contract):
        return StandIn({}, "it needs a finished run, and the graders file that it lies beside")
    aggregate = contract.policy.rules.aggregate
    has_table = bool(aggregate and aggregate.table)
    alpha = 1 - found.gate.confidence
    return stand_in(calibration_statuses(contract, path), judges, has_table, found.evidence, alpha)
