"""Where a contract leans on a grader that nobody has tested as it now is."""

from collections.abc import Iterator, Mapping
from pathlib import Path

from ...policy.contract import Contract
from .saved import Standing, standings


def fit_standings(contract: Contract, path: Path) -> dict[str, Standing]:
    """A grader that names the slices that it is fit for must have been tested on each."""
    found = standings(contract, path)
    for grader in contract.graders:
        if grader.settings.slices and found[grader.name].state == "current":
            found[grader.name] = standings(contract, path, grader.settings.slices)[grader.name]
    return found


def calibration_warnings(contract: Contract, found: Mapping[str, Standing]) -> Iterator[str]:
    vetoing = {judge.name for judge in contract.judges}.intersection(
        contract.policy.rules.vetoing()
    )
    for name, standing in found.items():
        cure = 'Run "vetoline calibrate FILE".'
        if name in vetoing and standing.state != "current":
            yield f"A veto rests on {name}, an uncalibrated judge: {standing.why}. {cure}"
        elif standing.state == "stale":
            yield f"The calibration of {name} is stale: {standing.why}. {cure}"
        elif standing.state == "failed":
            yield f"{name}: {standing.why}."
