import json
from pathlib import Path

import pytest

from support.grading import grade, grader, tool
from vetoline.graders.config import SettingError
from vetoline.graders.loading import build_graders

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


def test_a_rule_for_a_tool_that_is_not_defined_is_flagged():
    [warning] = grader("tool_calls", tools=[{"name": "refund"}], forbidden=["erase"]).warnings()
    assert '"erase" has a rule but is not in "tools"' in warning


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


DEFINED = [{"name": "delete_account"}, {"name": "refund"}]
MISSPELT = [
    {"forbidden": ["delete_acount"]},
    {"counts": {"deleteAccount": {"max": 0}}},
    {"after": {"delete_acocunt": ["refund"]}},
    {"arguments": {"delete_accounts": {"age": {"max": 1}}}},
]


@pytest.mark.parametrize("rule", MISSPELT)
def test_a_rule_for_a_misspelt_tool_is_an_error_wherever_the_tools_are_defined(rule):
    near = 'Did you mean "delete_account"'
    with pytest.raises(SettingError, match=near):
        grader("tool_calls", tools=DEFINED, **rule)
    defining = {"type": "tool_calls", "name": "fit", "tools": DEFINED}
    with pytest.raises(SettingError, match=near):
        build_graders([{"type": "tool_calls", "name": "rules", **rule}, defining], Path())
    for own in ({}, {"tools": "{{item.tools}}"}):
        check = grader("tool_calls", **rule, **own)
        got = grade(check, tools=[tool("delete_account")], item={"tools": DEFINED})
        assert got.status == "error" and near in got.evidence["message"]
        assert grade(check, tools=[REFUND], item={"tools": DEFINED}).status == "pass"


def test_two_real_tools_may_have_names_that_are_alike():
    item = {"tools": [{"name": "get_user"}, {"name": "set_user"}]}
    assert broken([tool("get_user")], item, forbidden=["set_user"]) == []
    item = {"tools": [{"name": "get_user"}]}
    assert broken([tool("get_user")], item, forbidden=["set_user"], allowed=["get_user"]) == []


def test_a_misspelt_keyword_in_a_tools_schema_stops_the_load():
    with pytest.raises(SettingError, match='Did you mean "required"'):
        grader("tool_calls", tools=[{"name": "refund", "parameters": {"requird": ["amount"]}}])


@pytest.mark.parametrize("depth", [200, 700, 1020, 5000])
@pytest.mark.parametrize(("opening", "closing"), [("[", "]"), ('{"a":', "}")])
def test_deeply_nested_arguments_do_not_hide_a_forbidden_call(depth, opening, closing):
    call = {"function": {"name": "refund", "arguments": f"{opening * depth}1{closing * depth}"}}
    rules = {"forbidden": ["refund"], "arguments": {"refund": {"a": {"max": 1}}}}
    applies = 'sample.output_tools.exists(c, c.function.name == "refund")'
    assert broken([call], applies=applies, **rules)[0] == ("forbidden", "refund")
    never = grader("expression", expr=f"!{applies}")
    assert grade(never, tools=[call]).status == "fail"
