"""Checks: each case gets a plan with its checks' grades, and its judges get their requests."""

from collections.abc import Sequence
from typing import NamedTuple

from ...graders.base import AnyGrader, Observation, abstained
from ...graders.masking import Masker
from ...graders.masking.evidence import publishable
from ...graders.running import ask, grade_of, run_check
from ...graders.spec import AFTER_VETO
from ...graders.view import View
from ...policy.contract import Contract
from ...policy.decisions import within_budget
from ...policy.precedence import NOT_REPORTED
from ...policy.routes import routes_for
from ...schemas import jsontext, times
from ...schemas.jsontext import JsonObject
from ...schemas.keys import MaskingKey
from ...schemas.records import Case, Grade, JudgeRequest, Plan, Replacement
from ...schemas.times import Timestamp

_SKIPPED = Observation("skipped", AFTER_VETO)
_UNREPORTED = {"code": NOT_REPORTED, "message": "It had not reported by the timeout."}

# Attachments and the parts of a `multi` can repeat a case, and a topic takes 16 MiB.
QUESTION_BYTES_MAX = 15 * 1024 * 1024
_TOO_LARGE = abstained(code="evidence_too_long", reason="The request is larger than 15 MiB.")


class Checked(NamedTuple):
    plans: list[Plan]
    requests: list[JudgeRequest]


async def check_cases(
    contract: Contract,
    cases: Sequence[Case],
    now: Timestamp,
    *,
    key: MaskingKey | None = None,
    judge_vetoed: bool = False,
) -> Checked:
    """`judge_vetoed` asks the judges even after a check's veto, as testing them needs.

    Plans that go into a log need its `key`, or masked ids and slices would merge.
    """
    keyed = contract.masker.keyed(key)
    views = [View(case, contract.masker) for case in cases]
    columns = [await run_check(check, views) for check in contract.checks]
    deadline = times.after(now, contract.policy.rules.timeout_seconds)
    checked = Checked([], [])
    for case, view, *grades in zip(cases, views, *columns, strict=True):
        requests: list[JudgeRequest] = []
        if contract.judges:
            skip = not (judge_vetoed or case.sentinel) and contract.policy.vetoes(grades)
            grades, requests = _with_judges(contract, case, view, grades, skip, now)
        awaited = [request.grader for request in requests]
        checked.plans.append(_plan(contract, keyed, case, view, grades, awaited, now, deadline))
        checked.requests.extend(requests)
    return checked


def replacements_in(plans: Sequence[Plan]) -> list[Replacement]:
    """They go on `grades` after these plans, so that no turn is ever without a case."""
    return [Replacement(plan.replaces, plan.case_key, plan.at) for plan in plans if plan.replaces]


def excerpt_of(case: Case, masker: Masker) -> JsonObject:
    masker = masker.for_case(case)
    return {"item": publishable(case.item, masker), "sample": publishable(case.sample, masker)}


def _with_judges(
    contract: Contract, case: Case, view: View, checks: list[Grade], skip: bool, now: Timestamp
) -> tuple[list[Grade], list[JudgeRequest]]:
    grades = {grade.grader: grade for grade in checks}
    requests = []
    for judge in contract.judges:
        asked = grade_of(judge, _SKIPPED, contract.masker) if skip else ask(judge, view)
        if not isinstance(asked, Grade) and len(jsontext.dumps(asked)) > QUESTION_BYTES_MAX:
            asked = grade_of(judge, _TOO_LARGE, contract.masker)
        if not isinstance(asked, Grade):
            requests.append(_request(judge, case, asked, now))
            asked = _unreported(judge)
        grades[judge.name] = asked
    return [grades[grader.name] for grader in contract.graders], requests


def _unreported(judge: AnyGrader) -> Grade:
    severity = judge.settings.severity
    return Grade(judge.name, judge.version, "error", None, None, severity, _UNREPORTED)


def _request(judge: AnyGrader, case: Case, question: JsonObject, now: Timestamp) -> JudgeRequest:
    return JudgeRequest(
        case_key=case.case_key,
        grader=judge.name,
        version=judge.version,
        severity=judge.settings.severity,
        question=question,
        at=now,
    )


def _plan(
    contract: Contract,
    keyed: Masker,
    case: Case,
    view: View,
    grades: list[Grade],
    awaited: list[str],
    now: Timestamp,
    deadline: Timestamp,
) -> Plan:
    policy = contract.policy
    case_id, conversation_id, slices, source = keyed.value(
        [case.id, case.conversation_id, case.slices, case.source]
    )
    empty_output = contract.reads_sample and view.is_empty
    # Masking a whole case is the dearest step, and most cases are never reviewed.
    flaws = view.flaws
    verdict = policy.verdict(grades, empty_output, flaws)
    may_be_reviewed = verdict.missing or routes_for(policy.rules, verdict, case, slices)
    return Plan(
        case_id=case_id,
        case_key=case.case_key,
        policy=policy.ref,
        grades=within_budget(grades),
        awaited=awaited,
        deadline=deadline,
        empty_output=empty_output,
        flaws=flaws,
        slices=slices,
        conversation_id=conversation_id,
        source=source,
        received_at=case.received_at,
        probability=case.probability,
        excerpt=excerpt_of(case, contract.masker) if may_be_reviewed else {},
        sentinel=case.sentinel,
        replaces=case.replaces,
        content_key=case.content_key,
        unsliced_key=case.unsliced_key,
        at=now,
    )
