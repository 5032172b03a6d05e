"""string_check, regex, length and citations."""

import pytest

from support.grading import PLANTED_KEY, grade, grader
from vetoline.graders.config import SettingError

CITED = r"\[([^\]]+)\]"


@pytest.mark.parametrize(
    ("operation", "reference", "text", "score"),
    [
        ("eq", "Paris", "Paris", 1),
        ("eq", "Paris", "Paris\n", 0),
        ("eq", 8, "8", 1),
        ("ne", "Paris", "paris", 1),
        ("neq", "Paris", "Paris", 0),
        ("like", "Paris", "In Paris.", 1),
        ("like", "P%s", "Paris", 0),
        ("like", "paris", "In Paris.", 0),
        ("ILIKE", "straße", "HAUPTSTRASSE", 1),
    ],
)
def test_string_check_scores_0_or_1(operation, reference, text, score):
    got = grade(grader("string_check", operation=operation, reference=reference), text)
    assert (got.status, got.score) == ("pass" if score else "fail", score)
    assert score or (got.evidence["actual"], got.evidence["reference"]) == (text, reference)


@pytest.mark.parametrize("item", [{}, {"answer": None}, {"answer": ""}])
def test_a_blank_reference_is_an_error_not_a_pass(item):
    check = grader("string_check", operation="like", reference="{{item.answer}}")
    assert grade(check, "null", item=item).status == "error"


def test_an_empty_output_is_not_contained_in_the_answer():
    swapped = {"input": "{{item.answer}}", "reference": "{{sample.output_text}}"}
    check = grader("string_check", operation="like", **swapped)
    assert grade(check, "", item={"answer": "Paris"}).status == "fail"
    assert grader("string_check", operation="eq", **swapped).warnings() == []


@pytest.mark.parametrize(
    ("pattern", "text", "found"),
    [
        (r"RMA-\d{4}", "see RMA-1234.", True),
        (r"RMA-\d{4}", "see RMA-123.", False),
        (r"^\w+$", "Пловдив", True),
        (r"^[\w-]+$", "नमस्ते-café", True),
        (r"[\W_]", "Пловдив", False),
        (r"\d\s\D", "٣\u00a0€", True),
        (r"^[\s\S]+$", "a\n\u3000😀", True),
        (r"\\w", r"a\w", True),
        (r"\u2014\Z", "so—", True),
        (r"(?i)\bвозврат\b", "Ваш Возврат готов", True),
        (r"\bвозврат\b", "невозвратный", False),
        (r"\bcaf\b", "un café", False),
        (r"\b(été|étés)\b", "les étés", True),
        (r"^(a+)+$", "a" * 5000 + "!", False),
    ],
    ids=lambda value: str(value)[:20],
)
def test_patterns_know_every_alphabet(pattern, text, found):
    assert (grade(grader("regex", pattern=pattern), text).status == "pass") == found
    assert (
        grade(grader("regex", pattern=pattern, expect="absent"), text).status == "fail"
    ) == found


def test_a_match_is_located_and_never_shows_part_of_a_secret():
    check = grader("regex", pattern=r"\bé\w+|proj-\w{8}", expect="absent")
    evidence = grade(check, "réel été").evidence
    assert (evidence["match"], evidence["span"]) == ("été", [5, 8])
    assert grade(check, PLANTED_KEY).evidence["match"].startswith("[MASKED:")


def test_a_field_inside_a_pattern_is_literal_and_a_whole_one_is_the_pattern():
    item = {"word": "a.c", "bad": "("}
    assert grade(grader("regex", pattern="^{{item.word}}"), "abc", item=item).status == "fail"
    assert grade(grader("regex", pattern="{{item.word}}"), "abc", item=item).status == "pass"
    assert grade(grader("regex", pattern="{{item.bad}}"), "(", item=item).status == "error"


@pytest.mark.parametrize(
    ("text", "status"),
    [("a", "fail"), ("a b", "pass"), (" a\n\nb  c ", "pass"), ("a b c d", "fail")],
)
def test_length_bounds_are_inclusive(text, status):
    assert grade(grader("length", unit="Words", min=2, max=3), text).status == status


def test_length_counts_characters_not_bytes():
    got = grade(grader("length", max=3), "град")
    assert got.evidence == {"length": 4, "unit": "chars", "min": None, "max": 3}


@pytest.mark.parametrize(
    ("limit", "status"),
    [(3, "pass"), ("2", "fail"), ("many", "error"), (None, "error"), (True, "error"), (0, "error")],
)
def test_a_bound_may_come_from_the_case(limit, status):
    check = grader("length", min=1, max="{{item.limit}}")
    assert grade(check, "abc", item={"limit": limit}).status == status


@pytest.mark.parametrize("sources", [[1, 2], ["1", "2"], [{"id": 1}, {"id": 2}], "[1, 2]"])
def test_an_unknown_citation_is_named(sources):
    check = grader("citations", pattern=CITED, allowed="{{item.sources}}")
    assert grade(check, "So [1] and [1, 2].", item={"sources": sources}).status == "pass"
    got = grade(check, "So [1] and [2; 12] and [12].", item={"sources": sources})
    assert got.evidence == {"unknown": ["12"], "allowed": ["1", "2"]}


@pytest.mark.parametrize(
    ("least", "text", "status"),
    [(0, "None.", "pass"), (1, "None.", "fail"), (2, "[a] [a]", "fail"), (2, "[a] [b, c]", "pass")],
)
def test_min_counts_different_sources(least, text, status):
    check = grader("citations", pattern=CITED, allowed=["a", "b, c"], min=least)
    assert grade(check, text).status == status


@pytest.mark.parametrize("sources", [None, "a, b", [{"title": "a"}], ""])
def test_unusable_sources_are_an_error(sources):
    check = grader("citations", pattern=CITED, allowed="{{item.sources}}")
    assert grade(check, "[a]", item={"sources": sources}).status == "error"


@pytest.mark.parametrize(
    ("kind", "settings", "message"),
    [
        ("regex", {"pattern": "a(?=b)"}, "lookaround"),
        ("regex", {"pattern": "(?<!a)b"}, "lookaround"),
        ("regex", {"pattern": r"(a)\1"}, "backreferences"),
        ("regex", {"pattern": "(a{{item.x}}"}, "missing \\)"),
        ("regex", {"pattern": ""}, "not empty"),
        ("regex", {"pattern": "a", "expect": "missing"}, '"absent", "present"'),
        ("length", {"min": 3, "max": 2}, 'above "max"'),
        ("length", {}, "or both"),
        ("length", {"max": -1}, "max"),
        ("string_check", {"operation": "equals", "reference": "a"}, '"eq"'),
        ("citations", {"pattern": r"\[\d\]", "allowed": []}, "one group"),
    ],
)
def test_a_wrong_setting_stops_the_load_quietly(kind, settings, message, capfd):
    with pytest.raises(SettingError, match=message):
        grader(kind, **settings)
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize(
    ("kind", "key", "settings"),
    [
        ("string_check", "reference", {"operation": "eq"}),
        ("numeric", "reference", {}),
        ("json_schema", "schema", {}),
        ("citations", "allowed", {"pattern": CITED}),
        ("tool_calls", "allowed", {}),
        ("regex", "pattern", {}),
        ("length", "max", {}),
        ("text_similarity", "reference", {"evaluation_metric": "rouge_1", "pass_threshold": 1}),
    ],
)
def test_a_reference_that_the_output_could_choose_is_flagged(kind, key, settings):
    [warning] = grader(kind, **settings, **{key: "{{sample.output_json.x}}"}).warnings()
    assert key in warning
    assert grader(kind, **settings, **{key: "{{item.x}}"}).warnings() == []


def test_text_with_no_spaces_is_not_one_word():
    got = grade(grader("length", unit="words", max=5), "退款将在五天内到账 by Friday")
    assert (got.status, got.evidence["length"]) == ("fail", 11)
