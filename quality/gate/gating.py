"""Asks the gate about a log, and notes what its figures leave out."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from ...analytics.alerts import AlertHistory
from ...analytics.cache import OnProgress
from ...analytics.deployments import Deployments
from ...analytics.freezes import freeze_reasons
from ...analytics.model import current_model, ignore_progress
from ...analytics.objections import standing_objections
from ...policy.contract import ContractSpec
from ...policy.logged import logged_graders
from ...reporting.document import listed
from ...reporting.wording import counted
from ...schemas.errors import UserError
from ...streams.contract_files import load_contract, logged_contract
from ...streams.log import Log
from .blind_spots import blind_spots, unapplied
from .evidence import GateEvidence, GateQuestion
from .findings import GateFinding, findings_of
from .pass_bound import Correction
from .stand_in import corrected_for


class Assessment(NamedTuple):
    run: int | None
    # The model is closed, so only the counts that it has already made can be read.
    evidence: GateEvidence
    correction: Correction
    findings: list[GateFinding]
    notes: list[str]
    # The records that retention removed unread, and that nobody has dismissed.
    lost: int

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
        evidence = GateEvidence(model, contract, asked, unread)
        corrected = corrected_for(evidence, is_finished)
        objections = await standing_objections(model, log, evidence.rules.vetoing())
        findings = [*blind_spots(evidence, objections, log.run), *findings_of(evidence, corrected)]
        notes = list(_notes(evidence, corrected.by))
    if log.host == "store" and not is_finished:
        message = "The run is still going, or was killed. Let it finish, or run it again."
        findings.insert(0, GateFinding("unfinished_run", message))
    # Read again, so that a freeze set during the update is seen.
    alerts = await AlertHistory.with_losses(log)
    freezes = await freeze_reasons(log, alerts, contract.file.sentinels)
    findings = [*(GateFinding(one.code, one.message) for one in freezes), *findings]
    return Assessment(log.run, evidence, corrected.by, findings, notes, alerts.lost_records)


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


def _notes(evidence: GateEvidence, correction: Correction) -> Iterator[str]:
    gate, candidate = evidence.gate, evidence.candidate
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
    if has_bound and (change := evidence.last_change):
        yield f"The bound begins again at {change.at}, with the alert {change.kind}."
    if count := evidence.earlier.size():
        vetoed = evidence.earlier.having(lambda case: case.vetoed).size()
        yield (
            f"Left out: {counted(count, 'case')} of other policies or graders, {vetoed:,} of them "
            "vetoed. The vetoes of any that is still deciding do count."
        )
    if count := evidence.failed_calls:
        yield f"In no rate: {counted(count, 'model call')} that failed."
    if count := evidence.expired:
        yield f"Not counted: {counted(count, 'older decision')} that had expired."
    passes = evidence.current.having(lambda case: case.disposition == "pass")
    if count := passes.having(lambda case: case.before_override).size():
        yield f"Passed by a person's override: {counted(count, 'case')}."
    if count := passes.having(lambda case: not case.is_measured_pass).size():
        against = " The bound counts these as failing." * has_bound
        yield f"Passed while an optional grader erred: {counted(count, 'case')}.{against}"
    if candidate.is_narrowed and (names := unapplied(evidence.rules, evidence.current)):
        yield f"Required, but applied to none of these cases: {listed(names)}."
    if evidence.screened:
        yield (
            f"Sampling left out {counted(evidence.screened, 'output')}, which only the "
            "checks that can veto saw. Rates are weighted to stand for them."
        )
