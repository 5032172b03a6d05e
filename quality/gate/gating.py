"""Asks the read model for all that the gate rests on."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from ...analytics.alerts import AlertHistory
from ...analytics.cache import OnProgress
from ...analytics.candidate import Candidate
from ...analytics.deployments import Deployments
from ...analytics.freezes import freeze_reasons
from ...analytics.model import current_model, ignore_progress
from ...policy.contract import ContractSpec
from ...policy.file import Gate
from ...policy.logged import logged_graders
from ...reporting.document import listed
from ...reporting.wording import counted
from ...schemas.errors import UserError
from ...streams.contract_files import load_contract, logged_contract
from ...streams.log import Log
from .audit import Counting
from .blind_spots import blind_spots, unapplied
from .findings import GateEvidence, GateFinding, findings_of
from .parts import EVERY_VALUE, parts_of
from .pass_bound import Correction
from .selection import GateCases, GateQuestion
from .stand_in import corrected_for


@dataclass
class Assessment:
    gate: Gate
    candidate: Candidate
    run: int | None
    evidence: GateEvidence
    correction: Correction
    findings: list[GateFinding]
    notes: list[str]
    # What retention removed: unread records that nobody has dismissed, and decisions.
    lost: int
    expired: int

    @property
    def is_open(self) -> bool:
        return all(finding.holds for finding in self.findings)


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
        cases = GateCases(model, contract, asked)
        evidence = _evidence(cases, unread)
        corrected = corrected_for(cases, evidence, is_finished)
        barriers = list(blind_spots(cases, evidence, log.run))
        notes = list(_notes(cases, evidence, corrected.by))
    if log.host == "store" and not is_finished:
        message = "The run is still going, or was killed. Let it finish, or run it again."
        barriers.insert(0, GateFinding("unfinished_run", message))
    findings = [*barriers, *findings_of(contract.file.gate, evidence, corrected)]
    # Read again, so that a freeze set during the update is seen.
    alerts = await AlertHistory.with_losses(log)
    freezes = await freeze_reasons(log, alerts, contract.file.sentinels)
    return Assessment(
        gate=contract.file.gate,
        candidate=asked.candidate,
        run=log.run,
        evidence=evidence,
        correction=corrected.by,
        findings=[*(GateFinding(one.code, one.message) for one in freezes), *findings],
        notes=notes,
        lost=alerts.lost_records,
        expired=model.expired_decisions,
    )


def _evidence(cases: GateCases, not_taken_in: int) -> GateEvidence:
    model, gate, candidate = cases.model, cases.contract.file.gate, cases.asked.candidate
    vetoed = cases.live.having(lambda case: case.vetoed)
    failed = cases.current.having(lambda case: case.disposition == "fail" and not case.vetoed)
    each, graders = _slices_to_clear(gate, cases.asked), Counting.of(cases.contract)
    bound_since = cases.last_change.at if cases.last_change else ""
    return GateEvidence(
        parts=parts_of(cases.current, each, graders, bound_since, gate.count_copies),
        slices=candidate.slices,
        samplings=model.deployments.samplings_during(candidate),
        vetoes=vetoed.size(),
        veto_examples=cases.examples(vetoed),
        failures=failed.size(),
        failure_examples=cases.examples(failed),
        unreadable=model.unreadable_outputs(candidate),
        skipped=model.skipped_outputs(candidate),
        not_taken_in=not_taken_in,
        screened=model.screened(cases.versions[0], candidate),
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


def _notes(cases: GateCases, evidence: GateEvidence, correction: Correction) -> Iterator[str]:
    gate, candidate = cases.contract.file.gate, cases.asked.candidate
    has_bound = gate.min_pass_rate is not None
    strata = evidence.parts[0].strata.values()
    copies = sum(one.passes.cases - one.distinct.passes.cases for one in strata)
    if copies and (has_bound or gate.max_veto_rate is not None):
        yield (
            f"Copies count once in the bound: {counted(copies, 'case')} had the item and sample of "
            "an earlier one. If they come from independent users, set gate.countCopies."
        )
    if correction == "calibration":
        yield (
            "A calibration stands in for the audit. The bound is indicative: it takes the "
            "judges to err here as they did on the labelled cases."
        )
    if has_bound and (change := cases.last_change):
        yield f"The bound begins again at {change.at}, with the alert {change.kind}."
    if count := cases.earlier.size():
        vetoed = cases.earlier.having(lambda case: case.vetoed).size()
        yield (
            f"Left out: {counted(count, 'case')} of other policies or graders, {vetoed:,} of them "
            "vetoed. The vetoes of any that is still deciding do count."
        )
    if count := cases.model.failed_calls(candidate):
        yield f"In no rate: {counted(count, 'model call')} that failed."
    if count := cases.model.expired_decisions:
        yield f"Not counted: {counted(count, 'older decision')} that had expired."
    passes = cases.current.having(lambda case: case.disposition == "pass")
    if count := passes.having(lambda case: case.before_override).size():
        yield f"Passed by a person's override: {counted(count, 'case')}."
    if count := passes.having(lambda case: not case.is_measured_pass).size():
        against = " The bound counts these as failing." * has_bound
        yield f"Passed while an optional grader erred: {counted(count, 'case')}.{against}"
    if candidate.is_narrowed and (names := unapplied(cases.contract.policy.rules, cases.current)):
        yield f"Required, but applied to none of these cases: {listed(names)}."
    if evidence.screened:
        yield (
            f"Sampling left out {counted(evidence.screened, 'output')}, which only the "
            "checks that can veto saw. Rates are weighted to stand for them."
        )
