"""Warns where a contract relies on a grader whose current version is not calibrated."""

from collections.abc import Iterator, Mapping
from pathlib import Path

from ...policy.contract import Contract
from .saved import CalibrationStatus, calibration_statuses


def statuses_within_slices(contract: Contract, path: Path) -> dict[str, CalibrationStatus]:
    """A grader that is limited to some slices must have been calibrated on each of them."""
    found = calibration_statuses(contract, path)
    for grader in contract.graders:
        if grader.settings.slices and found[grader.name].state == "current":
            found[grader.name] = calibration_statuses(contract, path, grader.settings.slices)[
                grader.name
            ]
    return found


def calibration_warnings(
    contract: Contract, found: Mapping[str, CalibrationStatus]
) -> Iterator[str]:
    vetoing = {judge.name for judge in contract.judges}.intersection(
        contract.policy.rules.vetoing()
    )
    for name, status in found.items():
        cure = 'Run "vetoline calibrate FILE".'
        if name in vetoing and status.state != "current":
            yield f"A veto rests on {name}, an uncalibrated judge: {status.why}. {cure}"
        elif status.state == "stale":
            yield f"The calibration of {name} is stale: {status.why}. {cure}"
        elif status.state == "failed":
            yield f"{name}: {status.why}."
