import asyncio

from msgspec.structs import replace

from support.contracts import CHECKS, JUDGES, contract
from support.grading import NOW, PLANTED_KEY, case
from vetoline.policy.resolver import Resolver
from vetoline.schemas.records import Expiry, JudgeGrade, Override, Replacement, Timeout
from vetoline.schemas.times import after
from vetoline.streams.stages.checks import check_cases

LATE = after(NOW, 300)
CONTRACT = contract(CHECKS + JUDGES, vetoes=[{"grader": "grounded", "when": "fail"}])
STRICTER = contract(CHECKS + JUDGES, timeoutSeconds=200)


def plan_of(text="Hello.", under=CONTRACT):
    return asyncio.run(check_cases(under, [case(text)], NOW)).plans[0]


PLAN = plan_of()
KEY = PLAN.case_key


def graded(name, status="pass", at=NOW, **changes):
    (placeholder,) = (grade for grade in PLAN.grades if grade.grader == name)
    label = None if status == "error" else status
    grade = replace(placeholder, status=status, label=label, evidence={}, **changes)
    return JudgeGrade(KEY, grade, at)


def override(decision, to="pass"):
    fields = {"owner": "support", "reason": "Checked.", "evidence": "The order.", "at": LATE}
    return Override(id=f"to-{to}", case_key=KEY, amends=decision.id, to=to, **fields)


class Fold:
    def __init__(self, *records):
        self.resolver = Resolver({c.policy.ref.digest: c.policy for c in (CONTRACT, STRICTER)})
        self.log, self.decided = [], {}
        self.first = self.add(*records)

    def add(self, *records):
        """The decisions that these records cause."""
        self.last = self.resolver.fold(enumerate(records, len(self.log)), self.decided)
        self.log += records
        return self.last.decisions


def test_a_case_is_decided_when_its_last_grader_reports():
    fold = Fold(PLAN, graded("helpful"))
    assert (fold.first, fold.resolver.oldest_open_offset()) == ([], 0)
    (decision,) = fold.add(graded("grounded"))
    assert (decision.disposition, decision.revision, decision.excerpt) == ("pass", 1, {})
    assert fold.resolver.open == {}


def test_a_checks_veto_is_decided_at_once_and_its_judges_are_skipped():
    (decision,) = Fold(plan_of(PLANTED_KEY)).first
    assert (decision.disposition, decision.missing, decision.routes) == ("fail", [], ["vetoes"])
    assert [grade.status for grade in decision.grades[2:]] == ["skipped", "skipped"]


def test_the_order_of_grades_does_not_change_the_decisions_id():
    (one,) = Fold(PLAN, graded("helpful"), graded("grounded")).first
    (other,) = Fold(PLAN, graded("grounded"), graded("helpful", at=LATE)).first
    assert one.id == other.id


def test_a_timeout_does_not_hide_a_judges_veto():
    (decision,) = Fold(PLAN, graded("grounded", "fail"), Timeout(KEY, LATE)).first
    assert (decision.disposition, decision.vetoed) == ("incomplete", True)
    assert (decision.missing, decision.routes) == (["helpful"], ["incomplete", "vetoes"])
    assert decision.reasons[0].code == "required_grader_timeout"


def test_a_timeout_before_the_deadline_or_behind_the_grades_does_nothing():
    records = PLAN, Timeout(KEY, NOW), graded("helpful"), graded("grounded"), Timeout(KEY, LATE)
    assert [decision.disposition for decision in Fold(*records).first] == ["pass"]


def test_judges_that_return_together_make_one_revision():
    fold = Fold(PLAN, Timeout(KEY, LATE))
    (second,) = fold.add(graded("helpful", at=LATE), graded("grounded", at=LATE))
    assert (second.revision, second.supersedes, second.disposition) == (2, fold.first[0].id, "pass")


def test_a_lone_late_grade_makes_its_revision_after_a_short_wait():
    fold = Fold(PLAN, Timeout(KEY, LATE), graded("helpful", at=LATE))
    assert fold.resolver.overdue(after(LATE, 15)) == [KEY]
    (second,) = fold.add(Timeout(KEY, after(LATE, 15)))
    assert (second.revision, second.missing) == (2, ["grounded"])


def test_the_first_grade_stands_and_the_rest_are_counted():
    fold = Fold(graded("helpful"), PLAN, PLAN, graded("helpful"), graded("helpful", "fail"))
    (decision,) = fold.add(graded("grounded", "fail", version="other"), graded("grounded"))
    assert decision.disposition == "pass"
    assert fold.add(PLAN, graded("grounded"), graded("grounded", "error")) == []
    assert fold.resolver.dropped == {
        "unknown_case": 1,
        "repeated_plan": 2,
        "repeated_grade": 1,
        "conflicting_grade": 2,
        "unplanned_grade": 1,
    }


def test_a_real_grade_replaces_an_error():
    fold = Fold(PLAN, graded("helpful"), graded("grounded", "error"), graded("grounded"))
    assert [decision.disposition for decision in fold.first] == ["incomplete", "pass"]


def test_another_policy_waits_for_an_open_case_and_revises_a_decided_one():
    other = plan_of(under=STRICTER)
    grades = graded("helpful"), graded("grounded")
    decisions = Fold(PLAN, other, *grades, other, *grades).first
    assert [(d.revision, d.policy) for d in decisions] == [(1, PLAN.policy), (2, other.policy)]


def test_an_override_stands_over_a_later_failure_but_not_over_a_new_veto():
    fold = Fold(PLAN, graded("helpful", "error"), graded("grounded", "error"))
    revisions = fold.add(
        override(fold.first[0]), graded("helpful", "fail"), graded("grounded", "fail")
    )
    assert [(d.disposition, bool(d.override)) for d in revisions] == [
        ("pass", True),
        ("pass", True),
        ("fail", False),
    ]


def test_an_expiry_brings_back_the_policys_disposition_and_its_review():
    fold = Fold(PLAN, graded("helpful"), graded("grounded", "fail"))
    (passed,) = fold.add(override(fold.first[0]))
    assert (passed.vetoed, passed.routes) == (False, [])
    (expired,) = fold.add(Expiry(KEY, "to-pass", LATE), Expiry(KEY, "to-pass", LATE))
    assert (expired.revision, expired.disposition, expired.vetoed) == (3, "fail", True)
    assert fold.last.reviews[0].case["sample"]["output_text"] == "Hello."


def test_an_override_of_a_stale_revision_is_refused():
    fold = Fold(PLAN, graded("helpful"), graded("grounded", "fail"))
    first = fold.first[0]
    assert len(fold.add(override(first), override(first), override(first, "review"))) == 1
    assert [refusal.cause for refusal in fold.last.refusals] == ["stale_revision"]


def test_folding_the_log_again_over_its_decisions_makes_no_new_one():
    fold = Fold(PLAN, Timeout(KEY, LATE), graded("helpful"), graded("grounded"))
    restarted = Fold().resolver
    assert restarted.fold(enumerate(fold.log), fold.decided).decisions == []
    assert restarted.open == {}


def test_a_repeat_whose_veto_is_dropped_does_not_excuse_the_judges():
    fold = Fold(PLAN, Timeout(KEY, LATE))
    assert fold.add(replace(plan_of(PLANTED_KEY), case_key=KEY)) == []
    assert fold.decided[KEY].disposition == "incomplete"


def test_a_grade_has_the_severity_that_its_plan_gave():
    (decision,) = Fold(PLAN, graded("helpful", severity="info"), graded("grounded")).first
    assert decision.grades[-1].severity == "major"


def test_a_replaced_case_leaves_its_routes_and_takes_nothing_more():
    fold = Fold(PLAN, graded("helpful", "abstain"), graded("grounded"))
    fold.add(override(fold.first[0], to="review"))
    (last,) = fold.add(Replacement(KEY, "new", LATE))
    assert (last.replaced_by, last.revision, last.routes, last.override) == ("new", 3, [], None)
    assert [review.action for review in fold.last.reviews] == ["withdraw"]
    assert fold.add(Replacement(KEY, "new", LATE), plan_of(), override(last)) == []
    assert [refusal.cause for refusal in fold.last.refusals] == ["stale_revision"]


def test_a_case_that_is_replaced_while_its_judges_work_is_closed_at_once():
    fold = Fold(PLAN, Replacement(KEY, "new", NOW))
    assert [(one.replaced_by, one.routes) for one in fold.first] == [("new", [])]
    assert (fold.add(graded("helpful")), fold.resolver.open) == ([], {})
