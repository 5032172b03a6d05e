import pytest

from support.grading import PLANTED_KEY, grade, grader, tool
from vetoline.graders.config import SettingError


def graded(expr, text="", **fields):
    return grade(grader("expression", expr=expr), text, **fields)


@pytest.mark.parametrize(("amount", "status"), [(50, "pass"), (50.0, "pass"), (50.01, "fail")])
def test_it_sees_tool_arguments_parsed(amount, status):
    expr = "sample.output_tools.all(c, c.function.arguments.amount <= item.paid)"
    got = graded(expr, tools=[tool("refund", amount=amount)], item={"paid": 50, "other": 1})
    assert got.status == status
    assert status == "pass" or set(got.evidence["values"]) == {"item.paid", "sample.output_tools"}


def test_arguments_are_compared_as_values():
    expr = "sample.output_tools[0].function == sample.output_tools[1].function"
    assert graded(expr, tools=[tool("a", x=1, y=2), tool("a", y=2, x=1)]).status == "pass"


def test_it_states_a_calculation():
    expr = "sum(sample.output_json.lines.map(l, l.price)) == sample.output_json.total"
    lines = '{"lines": [{"price": 0.1}, {"price": 0.2}], "total": %s}'
    assert [graded(expr, lines % total).status for total in (0.3, 0.4)] == ["pass", "fail"]


def test_awkward_values_are_not_misread():
    assert graded('sample.output_text.contains("b")', "a\0b").status == "pass"
    item = {"ids": [2**70, 2**70 + 1], "city": "град"}
    assert (
        graded('item.ids[0] != item.ids[1] && size(item["city"]) == 4', item=item).status == "pass"
    )


@pytest.mark.parametrize(
    ("expr", "message"),
    [
        ("item.context == 1", 'item.context. Did you mean "contexts"'),
        ("sample.output_json.a == 1", "not JSON"),
        ("item.contexts", "not true or false"),
        ("item.contexts > 1", "overload"),
        ("lists.range(20000).all(n, n >= 0)", "limit"),
    ],
)
def test_no_answer_is_an_error_not_a_fail(expr, message):
    got = graded(expr, "text", item={"contexts": "A: b"})
    assert got.status == "error"
    assert message in got.evidence["message"]


def test_an_error_does_not_quote_part_of_a_secret():
    got = graded("item[sample.output_text.substring(9, 40)] == 1", PLANTED_KEY)
    assert got.status == "error"
    assert PLANTED_KEY[10:30] not in str(got.evidence)


@pytest.mark.parametrize(
    ("expr", "message"),
    [
        ("item.a >", "column 9"),
        ("itm.a", 'Did you mean "item"'),
        ("labels.a", "undeclared"),
        ("1 + 1", "true or false"),
        ("{{item.a}} > 1", "no braces"),
        ("item.a.matches('(?=a)')", "lookaround"),
    ],
)
def test_a_wrong_expression_stops_the_load_quietly(expr, message, capfd):
    with pytest.raises(SettingError, match=message):
        grader("expression", expr=expr)
    assert capfd.readouterr().err == ""


def test_it_registers_what_it_reads():
    check = grader("expression", expr='item.a == "sample.b" && (!has(item.c) || item.c)')
    assert (set(check.reads), check.reads_sample) == ({"item.a", "item"}, False)
    assert grader("expression", expr="has(sample.output_json)").reads_sample


@pytest.mark.parametrize(
    ("slices", "status"),
    [({"topic": "refund"}, "fail"), ({"topic": "x"}, "skipped"), ({}, "error")],
)
def test_applies_sees_slices(slices, status):
    check = grader("length", max=1, applies='slices.topic == "refund"')
    got = grade(check, "long", slices=slices)
    assert got.status == status
    assert (got.label == "not_applicable") == (status == "skipped")


def test_a_grader_abstains_outside_its_slices():
    got = grade(grader("length", max=1, slices={"language": "en"}), slices={"language": "bg"})
    assert (got.status, got.label) == ("abstain", "unsupported_slice")
