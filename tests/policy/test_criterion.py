"""A check and a judge that name the same criterion."""

import pytest

from support.contracts import CHECKS, JUDGES, contract
from support.grading import NOW
from vetoline.policy.logged import logged_file
from vetoline.policy.policy import Policy
from vetoline.schemas.records import Grade

CHECK, JUDGE = ({**grader, "criterion": "size"} for grader in (CHECKS[1], JUDGES[0]))


def verdict(graders, *statuses, **policy):
    grades = [
        Grade(grader["name"], "v", status, status, None, "major", {})
        for grader, status in zip(graders, statuses, strict=True)
    ]
    return contract(graders, **policy).policy.verdict(grades, False, [])


@pytest.mark.parametrize(
    ("check", "judge", "disposition"), [("pass", "fail", "review"), ("fail", "pass", "fail")]
)
def test_a_disagreement_never_passes_and_is_routed(check, judge, disposition):
    found = verdict([CHECK, JUDGE], check, judge)
    assert (found.disposition, found.routes) == (disposition, ["disagreements"])
    last = found.reasons[-1]
    assert (last.code, last.clause, last.grader) == (
        "criterion_disagreement",
        "criterion[size]",
        "grounded",
    )


@pytest.mark.parametrize(
    "statuses",
    [
        ("pass", "pass"),
        ("fail", "fail"),
        ("pass", "abstain"),
        ("error", "fail"),
        ("skipped", "fail"),
    ],
)
def test_without_two_opposite_verdicts_the_criterion_changes_nothing(statuses):
    assert verdict([CHECK, JUDGE], *statuses) == verdict([CHECKS[1], JUDGES[0]], *statuses)


@pytest.mark.parametrize(
    ("graders", "policy"),
    [
        ([CHECK, {**JUDGE, "severity": "critical"}], {}),
        ([CHECK, JUDGE], {"vetoes": [{"grader": "grounded", "when": "fail"}]}),
        ([{**CHECK, "severity": "info"}, JUDGE], {}),
    ],
)
def test_no_veto_is_cancelled_and_an_info_check_cancels_nothing(graders, policy):
    found = verdict(graders, "pass", "fail", **policy)
    assert found.disposition == "fail" and "disagreements" in found.routes


def test_a_judge_that_sides_with_one_failing_check_of_two_is_right():
    found = verdict([CHECK, {**CHECK, "name": "second"}, JUDGE], "pass", "fail", "fail")
    assert [reason.grader for reason in found.reasons] == ["second", "grounded"]
    assert found.routes == []


def test_a_criterion_changes_the_policys_digest_and_no_graders_version():
    plain, named = contract([CHECKS[1], JUDGES[0]]), contract([CHECK, JUDGE])
    assert plain.policy.ref != named.policy.ref
    assert [g.version for g in plain.graders] == [g.version for g in named.graders]


def test_a_disagreement_excuses_no_other_failure_and_an_info_judge_only_reports():
    assert verdict([CHECK, JUDGE, JUDGES[1]], "pass", "fail", "fail").disposition == "fail"
    assert verdict([CHECK, {**JUDGE, "severity": "info"}], "pass", "fail").disposition == "pass"


def test_a_fitted_table_still_decides_for_its_judge():
    cell = {"labels": {"grounded": "fail"}, "disposition": "fail", "cases": 99}
    aggregate = {"criteria": ["grounded"], "table": {"cells": [cell]}}
    assert verdict([CHECK, JUDGE], "pass", "fail", aggregate=aggregate).disposition == "fail"


def test_a_policy_of_format_1_decides_as_it_did():
    logged = contract([CHECK, JUDGE], optionalGraders=["grounded"]).definitions(NOW)[-1]
    del logged.body["rules"]["criteria"]["size"]["onDispute"]
    del logged.body["file"]["optionalGraders"]
    grades = [
        Grade(name, "v", status, status, None, "major", {})
        for name, status in (("brevity", "pass"), ("grounded", "fail"))
    ]
    found = Policy.from_definition(logged).verdict(grades, False, [])
    assert (found.disposition, found.routes) == ("pass", ["disagreements"])
    assert [reason.code for reason in found.reasons] == ["no_objection", "criterion_disagreement"]
    assert logged_file(logged)["optionalGraders"] == ["grounded"]
