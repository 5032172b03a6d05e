"""Finds what a candidate's counts do not show. Each of these shuts the gate."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Literal, NamedTuple

from ...analytics.case_set import CaseSet
from ...analytics.profiles import Profile
from ...policy.contract import ContractSpec
from ...policy.precedence import is_veto
from ...policy.rules import Rules
from ...policy.sampling import lowest_rate
from ...reporting.document import listed
from ...reporting.wording import counted
from ...schemas.labels import DISPOSITION
from .findings import GateEvidence

BlindSpotCode = Literal[
    "never_applied", "only_info", "confirmed_miss", "sampled_veto", "unsliced_veto", "failed_calls"
]
_EXAMPLES_MAX = 10
_CURE_FOR_A_MISS = "Mend the output, correct the label, or override the case to pass."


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
        missed = cases.having(lambda case, name=name: is_missed(case, name))
        if count := missed.size():
            message = (
                f"People found that {name}, which can veto, missed {counted(count, 'case')}: "
                f"{_ids(missed)}. {_CURE_FOR_A_MISS}"
            )
            yield BlindSpot("confirmed_miss", name, message)


def missed_failures(contract: ContractSpec, cases: CaseSet) -> Iterator[BlindSpot]:
    """With no `minPassRate` no case may fail, so neither may one that a person found bad."""
    if contract.file.gate.min_pass_rate is not None:
        return
    passes = cases.having(lambda case: case.disposition == "pass" and not case.before_override)
    missed = passes.having(lambda case: (DISPOSITION, "confirmed_miss") in case.marks)
    if count := missed.size():
        message = (
            f"People found {counted(count, 'case')} wrongly passed: {_ids(missed)}. "
            f"{_CURE_FOR_A_MISS}"
        )
        yield BlindSpot("confirmed_miss", "every grader", message)


def unsliced_vetoes(slices: Mapping[str, Sequence[str]], cases: CaseSet) -> Iterator[BlindSpot]:
    """A case that lacks a slice may be the candidate's, sent with a tag missing or misspelt."""
    if not slices:
        return
    vetoed = cases.having(lambda case: case.vetoed).undetermined_by(slices)
    if count := vetoed.size():
        message = (
            f"{counted(count, 'vetoed case')} with no {' or '.join(slices)} slice may be the "
            f"candidate's: {_ids(vetoed)}. Give each its slice, override it to pass, or leave "
            "older cases out with --since."
        )
        yield BlindSpot("unsliced_veto", "every grader", message)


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


def mostly_failed(failed_calls: int, answered: int) -> Iterator[BlindSpot]:
    """A failed call has no output to be bad. But a minority of answers cannot speak for all."""
    if failed_calls > answered:
        message = (
            f"{counted(failed_calls, 'model call')} failed and only {answered:,} answered, so the "
            "cases do not stand for the traffic. Mend the cause, and grade again."
        )
        yield BlindSpot("failed_calls", "every grader", message)


def example_ids(cases: CaseSet) -> list[str]:
    return [case.decision.case_id for case in cases.first(_EXAMPLES_MAX)]


def _ids(cases: CaseSet) -> str:
    return listed(example_ids(cases))


def is_missed(case: Profile, grader: str) -> bool:
    is_excused = case.before_override and case.disposition == "pass"
    is_caught = any(is_veto(reason) and reason.grader == grader for reason in case.reasons)
    return grader in case.failed_by_people and not is_caught and not is_excused
