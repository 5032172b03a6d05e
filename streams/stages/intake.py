"""Intake: messages become cases, and sampling chooses which of them are graded in full."""

from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from ...graders.running import run_check
from ...graders.view import View
from ...policy import sampling
from ...policy.contract import Contract
from ...schemas.records import Case, Grade


async def sample(
    contract: Contract, cases: list[Case], inherited: Mapping[str, float] = {}
) -> list[Case]:
    """The cases to keep, in order, each with the probability that it had of being kept.

    The checks that can veto screen every output. One that they veto or cannot measure is kept
    whatever its draw, so its probability is 1 even where the draw would have kept it too.
    A case in `inherited` replaces one that was kept, so it is kept too, with that probability.
    """
    settings = contract.file.sampling
    if sampling.keeps_all(settings):
        return cases
    views = [View(case, contract.masker) for case in cases]
    columns = [await run_check(check, views) for check in contract.vetoing_checks]
    kept = []
    for case, *grades in zip(cases, *columns, strict=True):
        rate = sampling.rate_for(settings, case.slices)
        if is_always_kept(contract, grades):
            kept.append(case)
        elif case.case_key in inherited:
            kept.append(replace(case, probability=inherited[case.case_key]))
        elif sampling.is_sampled(case, rate):
            kept.append(replace(case, probability=rate))
    return kept


def is_always_kept(contract: Contract, screening: Sequence[Grade]) -> bool:
    """`screening` holds the grades of the checks that can veto."""
    return any(grade.status == "error" for grade in screening) or contract.policy.vetoes(screening)
