"""Finds what a candidate's counts do not show. Each of these shuts the gate."""

from collections.abc import Collection, Iterator
from functools import cache

from ...analytics.case_set import CaseSet
from ...analytics.deployments import differences, versions_for
from ...analytics.objections import Objection, Objections
from ...analytics.profiles import Profile
from ...policy.precedence import is_veto
from ...policy.rules import Rules
from ...policy.sampling import lowest_rate
from ...reporting.wording import counted
from ...schemas.labels import Label
from ...streams.contract_files import origin_of
from ..wording import shown_limit
from .evidence import EXAMPLES_MAX, GateEvidence
from .findings import GateFinding

_EVERY_GRADER = "every grader"
_CURE_FOR_A_MISS = "Mend the output, correct the label, or override the case to pass."


def blind_spots(
    evidence: GateEvidence, objections: Objections, run: int | None
) -> Iterator[GateFinding]:
    if changed := _changed(evidence):
        message = (
            f"Not graded as these files now say: {', '.join(changed)}. Grade or deploy "
            "again, or give the --graders, --policy and --judge that were used."
        )
        yield GateFinding("policy_changed", message)
    if evidence.asked.wants_latest and (at := evidence.model.last_attempt):
        message = (
            f'The "vetoline grade" of {at} has made no run, so this one is from before it. '
            f"Grade again, or name this one with --run {run}."
        )
        yield GateFinding("failed_grade", message)
    # Graders that did not grade these cases are reported as changed.
    if not changed:
        yield from _never_applied(evidence)
    yield from _only_info(evidence.rules)
    yield from _confirmed_misses(evidence)
    yield from _copies_objected_to(evidence, objections)
    yield from _sampled_vetoes(evidence)
    yield from _unsliced_vetoes(evidence)
    yield from _mostly_failed(evidence)


def unapplied(rules: Rules, cases: CaseSet) -> list[str]:
    """The required graders that applied to none of these cases."""
    decided = cases.decided().profiles()
    applied = {one.grader for case in decided for one in case.grades if one.status != "skipped"}
    return [name for name in rules.required if decided and name not in applied]


def is_missed(case: Profile, grader: str, objected: Collection[str | None] = ()) -> bool:
    """`objected` has the criteria on which people have objected to the case's output."""
    is_excused = case.before_override and case.disposition == "pass"
    is_caught = any(is_veto(reason) and reason.grader == grader for reason in case.reasons)
    return grader in (*case.failed_by_people, *objected) and not is_caught and not is_excused


def _changed(evidence: GateEvidence) -> list[str]:
    """What differs between the contract asked about and the one that graded last."""
    deployments, file, asked = evidence.model.deployments, evidence.contract.file, evidence.asked
    changed = differences(evidence.versions, versions_for(evidence.contract))
    if changed or not deployments.history:
        return changed
    # The gate's limits are in no digest, so another policy's could stand in for the right ones.
    logged = [one.body for one in deployments.definitions if one.kind == "policy"]
    deployed, origin = deployments.history[-1].file, logged[-1].get("origin")
    is_stray = asked.found_policy and asked.policy and origin not in (None, origin_of(asked.policy))
    is_another = deployed.policy_id != file.policy_id or (is_stray and deployed.gate != file.gate)
    return ["the policy"] if is_another else []


def _never_applied(evidence: GateEvidence) -> Iterator[GateFinding]:
    """Over all the traffic, since a grader need not apply within one slice or hour."""
    traffic = evidence.model.cases().having(lambda case: case.versions == evidence.versions)
    for name in unapplied(evidence.rules, traffic):
        message = (
            f'{name} is required, but applied to no case. Mend its "applies", or add outputs '
            "that reach it."
        )
        yield GateFinding("never_applied", message, name)


def _only_info(rules: Rules) -> Iterator[GateFinding]:
    has_clause = rules.vetoes or rules.review_rules or (rules.aggregate and rules.aggregate.table)
    if not has_clause and set(rules.severities.values()) <= {"info"}:
        message = "Every grader is info, so no case could fail. Give one a higher severity."
        yield GateFinding("only_info", message, _EVERY_GRADER)


def _confirmed_misses(evidence: GateEvidence) -> Iterator[GateFinding]:
    for name in (vetoing := evidence.rules.vetoing()):
        missed = evidence.live.having(lambda case, name=name: is_missed(case, name))
        if count := missed.size():
            message = (
                f"People found that {name}, which can veto, missed {counted(count, 'case')}"
                f"{evidence.examples(missed)}. {_CURE_FOR_A_MISS}"
            )
            yield GateFinding("confirmed_miss", message, name)
    # With no `minPassRate` no case may fail, so neither may one that a person found bad.
    passes = evidence.current.having(lambda x: x.disposition == "pass" and not x.before_override)
    missed = passes.having(
        lambda case: any(mark == "confirmed_miss" and on not in vetoing for on, mark in case.marks)
    )
    if evidence.gate.min_pass_rate is None and (count := missed.size()):
        message = (
            f"People found {counted(count, 'case')} wrongly passed{evidence.examples(missed)}. "
            f"{_CURE_FOR_A_MISS}"
        )
        yield GateFinding("confirmed_miss", message, _EVERY_GRADER)


def _copies_objected_to(evidence: GateEvidence, objections: Objections) -> Iterator[GateFinding]:
    """They are in no rate, where one label would count many times, so no limit allows them."""
    vetoing = evidence.rules.vetoing()

    @cache
    def unheeded(content_key: str, case: Profile) -> Objection | None:
        own = objections[content_key].items()
        return next((one for on, one in own if _is_unheeded(case, on, vetoing)), None)

    copies = evidence.live.with_content(objections)
    found = {n: one for n, content_key, case in copies if (one := unheeded(content_key, case))}
    if not found:
        return
    named = evidence.live.only(found).having(lambda case: not case.is_blinded).first(EXAMPLES_MAX)
    examples = [f"{x.decision.case_id} ({_described(evidence, found[x.number])})" for x in named]
    if rest := len(found) - len(named):
        examples.append(f"{rest:,} {'more' if len(named) == EXAMPLES_MAX else 'in the audit'}")
    message = (
        f"People have objected to the very output of {counted(len(found), 'case')}: "
        f"{', '.join(examples)}. Mend the output, correct the label or the override, or override "
        "the case to pass."
    )
    yield GateFinding("objection", message, _EVERY_GRADER)


def _is_unheeded(case: Profile, criterion: str | None, vetoing: Collection[str]) -> bool:
    """False where the case has such a label itself, since the other rules then count it."""
    if criterion and criterion in vetoing:
        return is_missed(case, criterion, [criterion]) and not is_missed(case, criterion)
    is_passed = case.disposition == "pass" and not case.before_override
    return is_passed and (criterion, "confirmed_miss") not in case.marks


def _described(evidence: GateEvidence, one: Objection) -> str:
    case = evidence.model.case(one.case_key)
    name = "a case in the audit" if case and case.profile.is_blinded else one.case_key
    if isinstance(one, Label):
        return f"{one.by} labelled {name} fail on {one.criterion}, {one.at[:10]}"
    return f"{one.owner} overrode {name} to {one.to}, {one.at[:10]}"


def _sampled_vetoes(evidence: GateEvidence) -> Iterator[GateFinding]:
    """The checks that can veto screen every output, but a judge sees only the sample."""
    rate = min(
        (lowest_rate(one, evidence.candidate.slices) for one in evidence.samplings), default=1
    )
    if rate == 1 or evidence.gate.max_veto_rate is not None:
        return
    for spec in evidence.contract.specs:
        if spec.is_judge and spec.name in evidence.rules.vetoing():
            message = (
                f"{spec.name} can veto, but sampling shows it as little as {shown_limit(rate)} of "
                "the outputs. Grade them all, or set gate.maxVetoRate."
            )
            yield GateFinding("sampled_veto", message, spec.name)


def _unsliced_vetoes(evidence: GateEvidence) -> Iterator[GateFinding]:
    """A case that lacks a slice may be the candidate's, sent with a tag missing or misspelt."""
    slices = evidence.candidate.slices
    vetoed = evidence.live_in_any_slice.having(lambda case: case.vetoed).undetermined_by(slices)
    if slices and (count := vetoed.size()):
        message = (
            f"{counted(count, 'vetoed case')} with no {' or '.join(slices)} slice, or one spelt "
            f"another way, may be the candidate's{evidence.examples(vetoed)}. Give each its slice, "
            "override it to pass, or leave older cases out with --since."
        )
        yield GateFinding("unsliced_veto", message, _EVERY_GRADER)


def _mostly_failed(evidence: GateEvidence) -> Iterator[GateFinding]:
    """A failed call has no output to be bad. But a minority of answers cannot speak for all."""
    failed = evidence.failed_calls
    if failed and failed > (answered := evidence.live_in_any_slice.size() + evidence.screened):
        message = (
            f"{counted(failed, 'model call')} failed and only {answered:,} answered, so the "
            "cases do not stand for the traffic. Mend the cause, and grade again."
        )
        yield GateFinding("failed_calls", message, _EVERY_GRADER)
