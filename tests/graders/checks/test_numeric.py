import pytest

from support.grading import PLANTED_KEY, grade, grader
from vetoline.graders.config import SettingError


@pytest.mark.parametrize(
    ("reference", "text", "status"),
    [
        (8, "Total 48", "fail"),
        (8, "Total -8", "fail"),
        (8, "Total −8", "fail"),
        (8, "Total (8)!", "pass"),
        (8, "- 8.0, yes: 8.", "pass"),
        (8, "Total .8", "fail"),
        (8, "It is...8", "pass"),
        (8, "总计8元", "pass"),
        (8, "The A320 has 8", "pass"),
        (8, "USD8", "pass"),
        (8, "eight", "fail"),
        (8, "3 + 5 = 8", "abstain"),
        (8, "8,5", "abstain"),
        (8, "3-8", "abstain"),
        (-8, "-$8", "pass"),
        ("$1,234.50", "1234.5", "pass"),
        (1234567.5, "$1,234,567.50", "pass"),
        (123456, "₹1,23,456", "pass"),
        (1e-7, "1e-7", "pass"),
        (7000000000000000001, "7000000000000000002", "fail"),
    ],
)
def test_a_number_is_read_whole(reference, text, status):
    assert grade(grader("numeric", reference=reference), text).status == status


@pytest.mark.parametrize("tolerance", [{"tolerance": 0.1}, {"relative_tolerance": 0.0125}])
def test_the_edge_of_the_tolerance_passes(tolerance):
    check = grader("numeric", reference=-8, **tolerance)
    assert [grade(check, text).status for text in ("-8.1", "-7.9")] == ["pass", "pass"]
    evidence = grade(check, "-8.11").evidence
    assert (evidence["expected"], evidence["actual"]) == ("-8", "-8.11")
    assert float(evidence["tolerance"]) == 0.1


def test_a_pattern_chooses_among_several_numbers():
    check = grader("numeric", reference=8, pattern=r"= (\S+)")
    assert grade(check, "3 + 5 = 8").status == "pass"


def test_a_decimal_comma_applies_to_text_and_not_to_json_numbers():
    check = grader("numeric", reference=1234.5, decimal=",", input="{{sample.output_json.n}}")
    assert grade(check, '{"n": "1.234,50 €"}').status == "pass"
    assert grade(check, '{"n": 1234.5}').status == "pass"


@pytest.mark.parametrize("value", [None, True, "NaN", "8 or 9", [8], "8,5,"])
def test_a_bad_reference_is_an_error_from_a_case_and_stops_the_load_from_the_file(value):
    assert (
        grade(grader("numeric", reference="{{item.n}}"), "8", item={"n": value}).status == "error"
    )
    with pytest.raises(SettingError, match="reference"):
        grader("numeric", reference=value)


def test_digits_of_a_secret_are_not_quoted():
    numbers = grade(grader("numeric", reference=8), PLANTED_KEY).evidence["numbers"]
    assert all(number.startswith("[MASKED:") for number in numbers)
