"""Finds the graders whose silence says nothing about a candidate. Each shuts the gate."""

from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from ...analytics.case_set import CaseSet
from ...analytics.profiles import Profile
from ...policy.contract import ContractSpec
from ...policy.precedence import is_veto
from ...policy.rules import Rules
from ...policy.sampling import lowest_rate
from ...reporting.document import listed
from ...reporting.wording import counted
from .findings import GateEvidence

BlindSpotCode = Literal["never_applied", "only_info", "confirmed_miss", "sampled_veto"]
_EXAMPLES_MAX = 10


class BlindSpot(NamedTuple):
    code: BlindSpotCode
    grader: str
    # Whole sentences, with the cure.
    message: str


def never_applied(rules: Rules, decided: Sequence[Profile]) -> Iterator[BlindSpot]:
    """`decided` is all the traffic, since a grader need not apply within one slice or hour."""
    applied = {one.grader for case in decided for one in case.grades if one.status != "skipped"}
    for name in rules.required:
        if decided and name not in applied:
            message = (
                f'{name} is required, but applied to no case. Mend its "applies", or add outputs '
                "that reach it."
            )
            yield BlindSpot("never_applied", name, message)


def only_info(rules: Rules) -> Iterator[BlindSpot]:
    has_clause = rules.vetoes or rules.review_rules or (rules.aggregate and rules.aggregate.table)
    if not has_clause and set(rules.severities.values()) <= {"info"}:
        message = "Every grader is info, so no case could fail. Give one a higher severity."
        yield BlindSpot("only_info", "every grader", message)


def confirmed_misses(rules: Rules, cases: CaseSet) -> Iterator[BlindSpot]:
    for name in rules.vetoing():
        missed = cases.having(lambda case, name=name: _is_missed(case, name))
        if count := missed.size():
            ids = listed([case.decision.case_id for case in missed.first(_EXAMPLES_MAX)])
            message = (
                f"People found that {name}, which can veto, missed {counted(count, 'case')}: "
                f"{ids}. Mend the output, correct the label, or override the case to pass."
            )
            yield BlindSpot("confirmed_miss", name, message)


def sampled_vetoes(contract: ContractSpec, evidence: GateEvidence) -> Iterator[BlindSpot]:
    """The checks that can veto screen every output, but a judge sees only the sample."""
    rate = min((lowest_rate(one, evidence.slices) for one in evidence.samplings), default=1)
    if rate == 1 or contract.file.gate.max_veto_rate is not None:
        return
    for spec in contract.specs:
        if spec.is_judge and spec.name in contract.policy.rules.vetoing():
            message = (
                f"{spec.name} can veto, but sampling shows it as little as {100 * rate:g}% of the "
                "outputs. Grade them all, or set gate.maxVetoRate."
            )
            yield BlindSpot("sampled_veto", spec.name, message)


def _is_missed(case: Profile, grader: str) -> bool:
    is_excused = case.before_override and case.disposition == "pass"
    is_caught = any(is_veto(reason) and reason.grader == grader for reason in case.reasons)
    return grader in case.failed_by_people and not is_caught and not is_excused
