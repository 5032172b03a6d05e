"""Adds a calibration's result to the saved calibration."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from ...policy.contract import Contract
from ...policy.file import Blocking
from ...schemas.labels import DISPOSITION
from ...schemas.times import Timestamp
from ..statistics.confusion import Confusion
from .measures import Measure
from .results import CalibrationResult
from .rows import GradedCase
from .saved import (
    Calibrated,
    Reaching,
    SavedCalibration,
    endpoints_by_criterion,
    models_of,
    versions_of,
)
from .tuning import data_digest


class Provenance(NamedTuple):
    # All but the canaries.
    rows: Sequence[GradedCase]
    # The digest of each labelled file, by its path from the saved calibration.
    files: dict[str, str]
    # By criterion, the rules that it broke or could not be held to.
    broken: Mapping[str, list[str]]
    at: Timestamp


def calibrated(
    contract: Contract, found: CalibrationResult, evidence: Provenance
) -> dict[str, Calibrated]:
    """An entry for each criterion that graded all its labelled cases, or that broke a rule."""
    versions, digest = versions_of(contract), data_digest(evidence.rows)
    models = {grader.name: models_of(grader) for grader in contract.graders}
    endpoints = endpoints_by_criterion(contract)
    part = found.holdout or found
    entries = {}
    for name, measure in {**part.graders, DISPOSITION: part.policy}.items():
        whole = not found.unreadable and not any(
            name in row.truths and row.is_unmeasured(name) for row in evidence.rows if row.said
        )
        if (whole and measure.n) or evidence.broken.get(name):
            entries[name] = Calibrated(
                version=versions[name],
                models=models.get(name, []),
                endpoints=endpoints[name],
                data_digest=digest,
                files=evidence.files,
                references=sorted(found.references),
                model_labelled=bool(found.model_labelled or part.model_labelled),
                on_holdout=found.holdout is not None,
                confusion=measure.confusion,
                slices={
                    key: {value: one.confusion for value, one in values.items()}
                    for key, values in measure.slices.items()
                },
                reaching=_reaching(part.reaching[name]) if name in part.reaching else None,
                blocking=contract.file.calibration.blocking.get(name, Blocking()),
                broken=evidence.broken.get(name, []),
                at=evidence.at,
            )
    return entries


def _reaching(measure: Measure) -> Reaching:
    def bad_cases(one: Measure) -> Confusion:
        units, wrong = one.false_accept.conversations, one.false_accept.conversations_wrong
        return Confusion(human_fail={"pass": wrong, "fail": units - wrong})

    slices = {
        name: {value: bad_cases(one) for value, one in values.items()}
        for name, values in measure.slices.items()
    }
    return Reaching(bad_cases(measure), slices)


def with_entries(saved: SavedCalibration, entries: Mapping[str, Calibrated]) -> SavedCalibration:
    """An unchanged result keeps its date, so that the file does not change for nothing."""
    criteria = dict(saved.criteria)
    for name, entry in entries.items():
        if name not in criteria or replace(entry, at=criteria[name].at) != criteria[name]:
            criteria[name] = entry
    return replace(saved, criteria=criteria)


def with_look(saved: SavedCalibration, holdout_digest: str, contract: Contract) -> SavedCalibration:
    looks = [*saved.holdout_looks.get(holdout_digest, ()), versions_of(contract)[DISPOSITION]]
    return replace(
        saved, holdout_looks={**saved.holdout_looks, holdout_digest: list(dict.fromkeys(looks))}
    )
