"""Every state of the precedence table, against a model that shares no code with it."""

from itertools import product

import pytest

from support.contracts import contract
from vetoline.schemas.records import STATUSES, Grade


def judge(name, **settings):
    return {"type": "label_model", "name": name, "model": "m", "rubric": "It is so.", **settings}


# One grader for each part that a grader can play.
GRADERS = [
    judge("by_veto_rule"),
    judge("critical", severity="critical"),
    judge("by_review_rule"),
    judge("criterion"),
    judge("optional"),
    judge("info", severity="info"),
]
NAMES = [grader["name"] for grader in GRADERS]
RULES = {
    "requiredGraders": [],
    "optionalGraders": ["optional"],
    "vetoes": [{"grader": "by_veto_rule", "when": "fail", "reason": "leak"}],
    "reviewRules": [{"grader": "by_review_rule", "when": "fail", "reason": "doubt"}],
}


def cell(label, disposition, cases=100):
    return {"labels": {"criterion": label}, "disposition": disposition, "cases": cases}


# Its cells cross the labels over, so that falling back to row 4 would show.
TABLE = {"cells": [cell("pass", "fail"), cell("fail", "pass")]}


def model(state, empty_output, fitted):
    required = [state[name] for name in NAMES[:4]]
    vetoed = "fail" in (state["by_veto_rule"], state["critical"])
    if "error" in required:
        return "incomplete", vetoed
    if vetoed:
        return "fail", True
    if state["by_review_rule"] == "fail" or "abstain" in required:
        return "review", False
    if state["optional"] == "fail" or (state["criterion"] == "fail" and not fitted):
        return "fail", False
    if empty_output or not {"pass", "fail"} & set(state.values()):
        return "review", False
    if fitted:
        return {"pass": "fail", "fail": "pass"}.get(state["criterion"], "review"), False
    return "pass", False


def policy_with(table=None, **keys):
    aggregate = {"criteria": ["criterion"], "table": table}
    return contract(GRADERS, **RULES | keys, aggregate=aggregate).policy


def grades(**statuses):
    labels = {"error": None, "skipped": "not_applicable"}
    return [
        Grade(name, "v1", status, labels.get(status, status), None, "major", {})
        for name, status in (dict.fromkeys(NAMES, "pass") | statuses).items()
    ]


def reasons(verdict):
    return [(reason.code, reason.clause, reason.grader) for reason in verdict.reasons]


@pytest.mark.parametrize("empty_output", [False, True])
@pytest.mark.parametrize("fitted", [False, True])
def test_every_state_agrees_with_the_model(empty_output, fitted):
    policy = policy_with(TABLE if fitted else None)
    for statuses in product(STATUSES, repeat=len(NAMES)):
        state = dict(zip(NAMES, statuses, strict=True))
        verdict = policy.verdict(grades(**state), empty_output, [])
        assert (verdict.disposition, verdict.vetoed) == model(state, empty_output, fitted), state
        assert verdict.missing == [name for name in NAMES if state[name] == "error"]
        assert verdict.reasons
        assert set(verdict.routes) == {
            *["vetoes"] * verdict.vetoed,
            *["incomplete"] * (verdict.disposition == "incomplete"),
            *["uncertain"] * (verdict.disposition == "review"),
        }


@pytest.mark.parametrize("flaw", ["unread_content", "cut_off"])
def test_an_output_that_was_not_seen_whole_goes_to_review_unless_it_is_vetoed(flaw):
    verdict = policy_with().verdict(grades(), False, [flaw])
    assert (verdict.disposition, verdict.reasons[0].code) == ("review", flaw)
    assert policy_with().verdict(grades(critical="fail"), False, [flaw]).disposition == "fail"
    assert policy_with().verdict(grades(), False, []).disposition == "pass"


def test_every_matching_row_adds_its_reason_in_order():
    state = {"criterion": "error", "by_veto_rule": "fail", "critical": "fail"}
    verdict = policy_with().verdict(
        grades(**state, by_review_rule="fail", optional="fail"), True, []
    )
    assert reasons(verdict) == [
        ("required_grader_error", "requiredGraders", "criterion"),
        ("leak", "vetoes[0]", "by_veto_rule"),
        ("critical_failure", "critical", "critical"),
        ("doubt", "reviewRules[0]", "by_review_rule"),
        ("grader_failed", "severity", "optional"),
        ("empty_output", "emptyOutput", None),
    ]


def test_a_rule_sends_its_cases_to_the_route_that_it_names():
    policy = policy_with(vetoes=[{"grader": "by_veto_rule", "when": "fail", "route": "security"}])
    assert policy.verdict(grades(by_veto_rule="fail"), False, []).routes == ["security"]


@pytest.mark.parametrize(
    ("table", "code"),
    [
        ({"cells": [cell("pass", "pass", cases=30)]}, "aggregate_pass"),
        ({"cells": [cell("pass", "pass", cases=29)]}, "aggregate_cell_thin"),
        ({"cells": [cell("fail", "fail")]}, "aggregate_cell_absent"),
        (
            {"cells": [cell("pass", "pass")], "graderVersions": {"criterion": "v0"}},
            "aggregate_table_stale",
        ),
    ],
)
def test_only_a_current_cell_with_enough_cases_passes(table, code):
    verdict = policy_with(table).verdict(grades(), False, [])
    assert verdict.reasons[0].code == code
    assert verdict.disposition == ("pass" if code == "aggregate_pass" else "review")


def test_a_required_grader_with_no_grade_at_all_is_incomplete():
    assert policy_with().verdict(grades()[1:], False, []).disposition == "incomplete"
