"""Whether a saved calibration can replace the audit's labels, and the correction it gives."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

from ...schemas.labels import DISPOSITION
from ..calibration.saved import Calibrated, CalibrationStatus
from ..statistics.confusion import Confusion
from .findings import GateEvidence, GatePart, Slice
from .pass_bound import missed_per_caught


class StandIn(NamedTuple):
    # By each part's slice. Empty if it cannot stand in, and then `why_not` says why.
    odds_missed: dict[Slice | None, float]
    why_not: str = ""


class _Unfit(Exception):
    pass


def stand_in(
    statuses: Mapping[str, CalibrationStatus],
    judges: Collection[str],
    has_table: bool,
    evidence: GateEvidence,
    alpha: float,
) -> StandIn:
    """Use the policy's calibration, or else those of all its judges.

    A fitted table can pass a case that a judge failed, so with one only the policy's will do.
    """
    for name in (DISPOSITION, *judges):
        if statuses[name].state == "failed":
            return StandIn({}, _about(name, statuses[name].why))
    why_not = []
    for names in [[DISPOSITION]] if has_table else [[DISPOSITION], list(judges)]:
        try:
            chosen = {name: _current(name, statuses[name]) for name in names}
            return StandIn({p.slice: _odds(chosen, evidence, p, alpha) for p in evidence.parts})
        except _Unfit as unfit:
            why_not.append(str(unfit))
    return StandIn({}, why_not[0 if statuses[DISPOSITION].calibrated else -1])


def _current(name: str, status: CalibrationStatus) -> Calibrated:
    if status.state != "current" or status.calibrated is None:
        raise _Unfit(_about(name, status.why))
    if status.calibrated.model_labelled:
        raise _Unfit(_about(name, "its calibration is model-labelled, and needs people's labels"))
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
        for name, values in part.narrows(evidence.slices).items()
        for value in values
        if (name, value) == part.slice or any(name in one.slices for one in chosen.values())
    ]
    return max(
        missed_per_caught([_confusion(*pair, one) for pair in chosen.items()], alpha / 2)
        for one in slices or [None]
    )


def _confusion(name: str, calibrated: Calibrated, within: Slice | None) -> Confusion:
    if (reaching := calibrated.reaching) is None:
        raise _Unfit(_about(name, "its calibration is from an older release, so calibrate again"))
    confusion, where = reaching.confusion, ""
    if within:
        confusion = reaching.slices.get(within[0], {}).get(within[1], Confusion())
        where = f" in {'='.join(within)}"
    if not confusion.human_fail.get("fail"):
        raise _Unfit(_about(name, f"its calibration shows no bad output caught by a judge{where}"))
    return confusion


def _about(name: str, why: str) -> str:
    return f"{'the policy' if name == DISPOSITION else name}: {why}"
