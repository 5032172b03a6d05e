"""Checks: each case gets a plan with its checks' grades, and its judges get their requests."""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from ...graders.base import AnyGrader, Observation, abstained
from ...graders.masking import Masker
from ...graders.masking.evidence import publishable
from ...graders.running import ask, grade_of, run_check
from ...graders.spec import AFTER_VETO
from ...graders.view import View
from ...policy.contract import Contract
from ...policy.decisions import within_budget
from ...policy.precedence import NOT_REPORTED, Verdict
from ...policy.routes import routes_for
from ...schemas import jsontext, times
from ...schemas.jsontext import Json, JsonObject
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
    views = [View(case, contract.masker) for case in cases]
    columns = [await run_check(check, views) for check in contract.checks]
    planner, checked = _Planner(contract, now), Checked([], [])
    tags = [(case.id, case.conversation_id, case.slices, case.source) for case in cases]
    rows = zip(*columns, strict=True) if columns else [()] * len(cases)
    for case, view, masked, grades in zip(
        cases, views, contract.masker.keyed(key).values(tags), rows, strict=True
    ):
        awaited: Sequence[str] = ()
        if contract.judges:
            skip = not (judge_vetoed or case.sentinel) and contract.policy.vetoes(grades)
            grades, requests = _with_judges(contract, case, view, grades, skip, now)
            awaited = [request.grader for request in requests]
            checked.requests.extend(requests)
        checked.plans.append(planner.plan(case, view, masked, grades, awaited))
    return checked


def replacements_in(plans: Sequence[Plan]) -> list[Replacement]:
    """They go on `grades` after these plans, so that no turn is ever without a case."""
    return [Replacement(plan.replaces, plan.case_key, plan.at) for plan in plans if plan.replaces]


def excerpt_of(case: Case, masker: Masker) -> JsonObject:
    masker = masker.for_case(case)
    return {"item": publishable(case.item, masker), "sample": publishable(case.sample, masker)}


def _with_judges(
    contract: Contract, case: Case, view: View, checks: Sequence[Grade], skip: bool, now: Timestamp
) -> tuple[list[Grade], list[JudgeRequest]]:
    grades = {grade.grader: grade for grade in checks}
    requests = []
    for judge in contract.judges:
        asked = grade_of(judge, _SKIPPED, contract.masker) if skip else ask(judge, view)
        if not isinstance(asked, Grade) and len(jsontext.dumps(asked)) > QUESTION_BYTES_MAX:
            asked = grade_of(judge, _TOO_LARGE, contract.masker)
        if not isinstance(asked, Grade):
            requests.append(_request(judge, case, asked, now))
            asked = requests[-1].error(_UNREPORTED)
        grades[judge.name] = asked
    return [grades[grader.name] for grader in contract.graders], requests


def _request(judge: AnyGrader, case: Case, question: JsonObject, now: Timestamp) -> JudgeRequest:
    return JudgeRequest(
        case_key=case.case_key,
        grader=judge.name,
        version=judge.version,
        severity=judge.settings.severity,
        question=question,
        at=now,
    )


class _Planner:
    """Makes one batch's plans. Cases with the same grades share all that follows from them."""

    def __init__(self, contract: Contract, now: Timestamp) -> None:
        self._contract, self._now = contract, now
        self._deadline = times.after(now, contract.policy.rules.timeout_seconds)
        # Each entry holds its grades, so that no other grade can take the `id` of one.
        self._known: dict[object, tuple[Plan, Verdict, Sequence[Grade]]] = {}

    def plan(
        self, case: Case, view: View, masked: Json, grades: Sequence[Grade], awaited: Sequence[str]
    ) -> Plan:
        contract = self._contract
        empty_output, flaws = contract.reads_sample and view.is_empty, view.flaws
        key = (empty_output, *flaws, *awaited, *map(id, grades))
        if key not in self._known:
            blank = Plan(
                case_id="",
                case_key="",
                policy=contract.policy.ref,
                grades=within_budget(list(grades)),
                awaited=list(awaited),
                deadline=self._deadline,
                empty_output=empty_output,
                flaws=flaws,
                received_at="",
                at=self._now,
            )
            self._known[key] = blank, contract.policy.verdict(grades, empty_output, flaws), grades
        blank, verdict, _ = self._known[key]
        case_id, conversation_id, slices, source = masked
        # Masking a whole case is the dearest step, and most cases are never reviewed.
        is_quoted = verdict.missing or routes_for(contract.policy.rules, verdict, case, slices)
        return replace(
            blank,
            case_id=case_id,
            case_key=case.case_key,
            slices=slices,
            conversation_id=conversation_id,
            source=source,
            received_at=case.received_at,
            probability=case.probability,
            excerpt=excerpt_of(case, view.masker) if is_quoted else blank.excerpt,
            sentinel=case.sentinel,
            replaces=case.replaces,
            content_key=case.content_key,
            unsliced_key=case.unsliced_key,
        )
