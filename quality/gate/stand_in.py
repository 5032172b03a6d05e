"""Whether a saved calibration can replace the audit's labels, and the correction it gives."""

from collections.abc import Mapping

from ...policy.contract import Contract
from ...schemas.labels import DISPOSITION
from ..calibration.saved import (
    Calibrated,
    CalibrationStatus,
    calibration_path,
    calibration_statuses,
)
from ..statistics.confusion import Confusion
from .evidence import GateEvidence
from .findings import Corrected
from .parts import GatePart, Slice
from .pass_bound import missed_per_caught


class _Unfit(Exception):
    def __init__(self, name: str, why: str) -> None:
        super().__init__(f"{'the policy' if name == DISPOSITION else name}: {why}")


def corrected_for(evidence: GateEvidence, is_finished: bool) -> Corrected:
    """A calibration that stands in is the policy's, or else those of all its judges.

    A fitted table can pass a case that a judge failed, so with one only the policy's will do.
    """
    contract, graders_path = evidence.contract, evidence.asked.graders
    judges, gate = evidence.graders.judges, evidence.gate
    if not judges or gate.min_pass_rate is None:
        return Corrected("none")
    # Labels on this very traffic are never passed over for a kinder calibration.
    if evidence.current.having(lambda x: x.is_audited and (x.blind_verdicts or x.marks)).numbers(1):
        return Corrected("audit")
    if not (is_finished and graders_path and isinstance(contract, Contract)):
        why = "it needs a finished run, and the graders file that it lies beside"
        return Corrected("audit", why_no_calibration=why)
    statuses = calibration_statuses(contract, calibration_path(graders_path))
    for name in (DISPOSITION, *judges):
        if statuses[name].state == "failed":
            return Corrected("audit", why_no_calibration=str(_Unfit(name, statuses[name].why)))
    aggregate, why_not = evidence.rules.aggregate, []
    for names in [[DISPOSITION]] if aggregate and aggregate.table else [[DISPOSITION], judges]:
        try:
            chosen = {name: _current(name, statuses[name]) for name in names}
            odds = {
                x.slice: _odds(chosen, evidence, x, 1 - gate.confidence) for x in evidence.parts
            }
            return Corrected("calibration", odds)
        except _Unfit as unfit:
            why_not.append(str(unfit))
    why = why_not[0 if statuses[DISPOSITION].calibrated else -1]
    return Corrected("audit", why_no_calibration=why)


def _current(name: str, status: CalibrationStatus) -> Calibrated:
    if status.state != "current" or status.calibrated is None:
        raise _Unfit(name, status.why)
    if status.calibrated.model_labelled:
        raise _Unfit(name, "its calibration is model-labelled, and needs people's labels")
    return status.calibrated


def _odds(
    chosen: Mapping[str, Calibrated], evidence: GateEvidence, part: GatePart, alpha: float
) -> float:
    """The worst odds among the part's slices.

    A slice name that no labelled case had, such as a new prompt's, only selects cases. A slice that
    must clear by itself must have labels.
    """
    slices = [
        (name, value)
        for name, values in part.narrows(evidence.candidate.slices).items()
        for value in values
        if (name, value) == part.slice or any(name in one.slices for one in chosen.values())
    ]
    return max(
        missed_per_caught([_confusion(*pair, one) for pair in chosen.items()], alpha / 2)
        for one in slices or [None]
    )


def _confusion(name: str, calibrated: Calibrated, within: Slice | None) -> Confusion:
    if (reaching := calibrated.reaching) is None:
        raise _Unfit(name, "its calibration is from an older release, so calibrate again")
    confusion, where = reaching.confusion, ""
    if within:
        confusion = reaching.slices.get(within[0], {}).get(within[1], Confusion())
        where = f" in {'='.join(within)}"
    if not confusion.human_fail.get("fail"):
        raise _Unfit(name, f"its calibration shows no bad output caught by a judge{where}")
    return confusion
