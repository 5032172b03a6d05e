"""Warns where a contract relies on a grader whose current version is not calibrated."""

from collections.abc import Iterator, Mapping

from ...policy.contract import Contract
from .saved import CalibrationStatus


def calibration_warnings(
    contract: Contract, found: Mapping[str, CalibrationStatus]
) -> Iterator[str]:
    vetoing = {judge.name for judge in contract.judges} & set(contract.policy.rules.vetoing())
    for name, status in found.items():
        cure = 'Run "vetoline calibrate FILE".'
        if name in vetoing and status.state != "current":
            yield f"A veto rests on {name}, an uncalibrated judge: {status.why}. {cure}"
        elif status.state == "stale":
            yield f"The calibration of {name} is stale: {status.why}. {cure}"
        elif status.state == "failed":
            yield f"{name}: {status.why}."
