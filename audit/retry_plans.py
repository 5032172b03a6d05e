"""Plans the retry of incomplete cases: each keeps its policy and every grade that it has."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from ..graders.spec import AFTER_VETO
from ..policy.contract import Contract
from ..policy.decisions import within_budget
from ..policy.policy import Policy
from ..schemas import times
from ..schemas.records import Case, Decision, Plan
from ..schemas.times import Timestamp
from ..streams.stages.checks import Checked, check_cases

_CARRIED_OVER = {*Plan.__struct_fields__} & {*Decision.__struct_fields__} - {"grades"}


def can_retry(contract: Contract, decision: Decision) -> bool:
    """Whether the missing graders are unchanged, or else are all that has changed.

    Otherwise the revision would mix the graders of two files.
    """
    versions = {grader.name: grader.version for grader in contract.graders}
    changed = {g.grader for g in decision.grades if versions.get(g.grader) != g.version}
    has_same_policy = contract.policy.ref.digest == decision.policy.digest
    missing = set(decision.missing)
    return not changed & missing or (has_same_policy and changed <= missing)


async def retry_plans(
    contract: Contract,
    policies: Mapping[str, Policy],
    incomplete: Sequence[tuple[Decision, Case]],
    now: Timestamp,
) -> Checked:
    """Plan each case's missing graders. If those are all checks that err again, it gets no plan."""
    by_missing: dict[tuple[str, ...], list[tuple[Decision, Case]]] = defaultdict(list)
    for decision, case in incomplete:
        by_missing[tuple(decision.missing)].append((decision, case))
    plans, requests = [], []
    for missing, alike in by_missing.items():
        part = contract.only([grader for grader in contract.graders if grader.name in missing])
        checked = await check_cases(part, [case for _, case in alike], now, judge_vetoed=True)
        requests += checked.requests
        for (decision, _), fresh in zip(alike, checked.plans, strict=True):
            plan = _merged(contract, policies[decision.policy.digest], decision, fresh)
            if plan.awaited or any(grade.status != "error" for grade in fresh.grades):
                plans.append(plan)
    awaited = {(plan.case_key, name) for plan in plans for name in plan.awaited}
    return Checked(plans, [one for one in requests if (one.case_key, one.grader) in awaited])


def _merged(contract: Contract, policy: Policy, last: Decision, fresh: Plan) -> Plan:
    grades = {grade.grader: grade for grade in (*last.grades, *fresh.grades)}
    awaited = fresh.awaited
    if policy.vetoes([grades[check.name] for check in contract.checks if check.name in grades]):
        for name in awaited:
            grades[name] = replace(grades[name], status="skipped", label=AFTER_VETO, evidence={})
        awaited = []
    return replace(
        fresh,
        **{name: getattr(last, name) for name in _CARRIED_OVER},
        grades=within_budget(list(grades.values())),
        awaited=awaited,
        deadline=times.after(fresh.at, policy.rules.timeout_seconds),
        retries=last.id,
    )
