"""The work of `check`: what a contract would do to a case, and to the user's own files."""

from collections.abc import Callable, Sequence
from dataclasses import asdict
from pathlib import Path

from ...graders.base import AnyGrader
from ...graders.panel import Panel
from ...graders.spec import NOT_APPLICABLE, UNSUPPORTED_SLICE
from ...policy.consequences import consequences, warnings
from ...policy.contract import Contract
from ...readers import Mapping, read_files
from ...reporting.outcome import Rejects
from ...schemas.errors import UserError
from ...schemas.jsontext import JsonObject
from ...schemas.records import Case, DeadLetter
from ...streams.batching import batched
from .saved import CalibrationStatus, calibration_path, calibration_statuses
from .trial import Trial
from .trust import calibration_warnings
from .understood import Understood


async def check_contract(
    contract: Contract,
    graders: Path,
    files: Sequence[Path],
    mapping: Mapping,
    per_hour: float,
    on_progress: Callable[[int], None],
) -> tuple[JsonObject, Rejects]:
    """The findings, and the input that gave no case. It calls no judge and stores nothing."""
    calibrations = calibration_statuses(contract, calibration_path(graders))
    result: JsonObject = {
        "policy": contract.policy.ref,
        "graders": [_described(contract, grader) for grader in contract.graders],
        "calibration": {name: _calibration(one) for name, one in calibrations.items()},
        "warnings": [*warnings(contract), *calibration_warnings(contract, calibrations)],
    }
    try:
        Panel(contract.graders, contract.masker).require_keys()
    except UserError as error:
        result["warnings"].append(str(error))
    rejects = Rejects(contract.masker)
    if files:
        trial, understood = Trial(contract), Understood(contract.masker)
        try:
            for batch in batched(read_files(files, mapping, rejects.skipped), 256):
                rejects.add([record for record in batch if isinstance(record, DeadLetter)])
                cases = [record for record in batch if isinstance(record, Case)]
                understood.add(cases)
                await trial.add(cases)
                on_progress(trial.cases)
        finally:
            await contract.close()
        result["understood"] = understood.as_json(mapping, rejects.skipped)
        result["warnings"] += _never_applied(contract, trial)
        result |= {"cases": trial.cases, "unreadable": rejects.unreadable}
        result["problems"] = [
            {"grader": grader, "code": code, **asdict(problem)}
            for (grader, code), problem in trial.problems.items()
        ]
        if contract.judges and trial.cases:
            result["estimate"] = _estimate(trial, per_hour)
    result["warnings"] = contract.masker.value(result["warnings"])
    return result, rejects


def _described(contract: Contract, grader: AnyGrader) -> JsonObject:
    settings = grader.settings
    fields = (field.text for template in grader.reads.values() for field in template.fields)
    return {
        "name": grader.name,
        "type": settings.type,
        "version": grader.version,
        "severity": settings.severity,
        "required": grader.name in contract.policy.rules.required,
        "input": list(dict.fromkeys(fields)),
        "slices": settings.slices,
        "applies": settings.applies,
        "owner": settings.owner,
        "consequence": consequences(contract.policy.rules, grader),
    }


def _calibration(status: CalibrationStatus) -> JsonObject:
    saved = status.calibrated
    return {
        "state": status.state,
        "why": status.why,
        "cases": saved and saved.confusion.decided,
        "model_labelled": saved and saved.model_labelled,
        "at": saved and saved.at,
    }


def _never_applied(contract: Contract, trial: Trial) -> list[str]:
    causes = {NOT_APPLICABLE: '"applies" is false for', UNSUPPORTED_SLICE: '"slices" leaves out'}
    required = contract.policy.rules.required
    return [
        f"{grader}: its {causes[label]} every one of these cases."
        + " It is required, so they would not open the gate." * (grader in required)
        for (grader, label), count in trial.outcomes.items()
        if label in causes and count == trial.cases
    ]


def _estimate(trial: Trial, per_hour: float) -> JsonObject:
    scale, demand = per_hour / trial.cases, trial.sampled
    return {
        "outputs_per_hour": per_hour,
        "calls_per_hour": demand.calls * scale,
        "tokens_per_hour": demand.tokens * scale,
        "cost_usd_per_hour": None if demand.cost_usd is None else demand.cost_usd * scale,
        "rate_that_fits": trial.rate_that_fits(per_hour),
    }
