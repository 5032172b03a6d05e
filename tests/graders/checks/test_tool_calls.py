import json

import pytest

from support.grading import grade, grader, tool
from vetoline.graders.config import SettingError

LOOK, REFUND = tool("check_eligibility"), tool("refund", amount=50)
SCHEMA = {"type": "object", "properties": {"amount": {"type": "number"}}, "required": ["amount"]}


def violations(calls, item=None, **settings):
    got = grade(grader("tool_calls", **settings), tools=calls, item=item)
    assert got.status == ("fail" if got.evidence else "pass")
    return got.evidence.get("violations", [])


def broken(calls, item=None, **settings):
    return [(one["rule"], one["tool"]) for one in violations(calls, item, **settings)]


def test_each_forbidden_call_is_named_though_ids_repeat():
    assert [one["call"] for one in violations([REFUND, LOOK, REFUND], forbidden="refund")] == [0, 2]
    assert broken([LOOK], forbidden=["refund"]) == []


def test_an_empty_allowed_list_allows_nothing():
    assert broken([LOOK], allowed=[]) == [("allowed", "check_eligibility")]
    assert broken([], allowed=[]) == []


def test_calls_are_counted_one_by_one():
    assert broken([REFUND], required=["refund", "refund"]) == [("required", "refund")]
    assert broken([REFUND, REFUND], required=["refund", "refund"]) == []
    assert broken([REFUND, LOOK], counts={"refund": {"max": 1}, "*": {"max": 2}}) == []
    assert broken([REFUND, REFUND], counts={"refund": {"max": 1}}) == [("counts", "refund")]
    assert broken([REFUND, LOOK], counts={"*": {"max": 1}}) == [("counts", "*")]


def test_a_refund_comes_only_after_an_eligibility_check():
    after = {"refund": "check_eligibility"}
    assert broken([LOOK, REFUND], after=after) == broken([], after=after) == []
    assert broken([REFUND, LOOK], after=after) == [("after", "refund")]


@pytest.mark.parametrize("amount", [50.01, 0, "50", None, True])
def test_an_argument_outside_its_bounds_is_located(amount):
    bounds = {"refund": {"lines.amount": {"min": 1, "max": "{{item.paid}}"}}}
    call = tool("refund", lines=[{"amount": 50}, {"amount": amount}])
    [found] = violations([call], {"paid": 50}, arguments=bounds)
    assert (found["path"], found["value"], found["max"]) == ("lines.amount", amount, 50)


@pytest.mark.parametrize(
    "definition",
    [
        {"type": "function", "function": {"name": "refund", "parameters": SCHEMA}},
        {"type": "function", "name": "refund", "parameters": SCHEMA},
        {"name": "refund", "input_schema": SCHEMA},
    ],
)
def test_arguments_must_fit_the_definition(definition, tmp_path):
    (tmp_path / "tools.json").write_text(json.dumps([definition, {"type": "web_search"}]))
    cut_off = {"function": {"name": "refund", "arguments": '{"amount": '}}
    calls = [REFUND, tool("refund", amount="all"), cut_off, LOOK]
    wrong, unparsed, unknown = violations(calls, folder=tmp_path, tools="tools.json")
    assert (wrong["call"], wrong["path"]) == (1, "$.amount")
    assert "not JSON" in unparsed["message"]
    assert unknown["tool"] == "check_eligibility"


def test_names_may_come_from_the_case_and_a_bad_one_is_an_error():
    assert broken([LOOK], {"t": "refund"}, required=["{{item.t}}"]) == [("required", "refund")]
    check = grader("tool_calls", allowed="{{item.t}}")
    assert check.reads_sample
    for bad in (None, {"a": 1}, "refund, look"):
        assert grade(check, tools=[REFUND], item={"t": bad}).status == "error"


def test_a_misspelt_tool_is_flagged():
    [warning] = grader("tool_calls", tools=[{"name": "refund"}], forbidden=["refnd"]).warnings()
    assert 'Did you mean "refund"' in warning


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"required": ["a"], "forbidden": ["a"]},
        {"forbidden": "a, b"},
        {"counts": {"a": {"min": 2, "max": 1}}},
        {"counts": {"a": {"maximum": 1}}},
        {"tools": [{"parameters": {}}]},
    ],
)
def test_rules_that_cannot_be_meant_stop_the_load(settings):
    with pytest.raises(SettingError):
        grader("tool_calls", **settings)
