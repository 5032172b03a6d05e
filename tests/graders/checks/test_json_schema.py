import json
import socket

import pytest

from support.grading import PLANTED_KEY, grade, grader
from vetoline.graders.config import SettingError

ANSWER = {"type": "object", "required": ["ratio"], "properties": {"ratio": {"maximum": 1}}}


def label(schema, text, **fields):
    return grade(grader("json_schema", schema=schema), text, **fields).label


def test_a_value_on_the_bound_is_valid_and_one_past_it_is_located():
    assert label(ANSWER, ' {"ratio": 1}\n') == "valid"
    got = grade(grader("json_schema", schema=ANSWER), '{"ratio": 1.5}')
    assert (got.status, got.label) == ("fail", "invalid")
    [error] = got.evidence["errors"]
    assert (error["path"], error["value"]) == ("$.ratio", 1.5)
    assert "maximum" in error["message"]


@pytest.mark.parametrize(
    "text", ['{"ratio": -Infinity}', '```json\n{"ratio": 1}\n```', '{"ratio": 1,}', "", "NaN"]
)
def test_nothing_is_tidied(text):
    assert label(True, text) == "invalid"


def test_false_is_a_schema_and_long_integers_stay_exact():
    assert label(False, "{}") == "invalid"
    assert label({"const": 7000000000000000001}, "7000000000000000002") == "invalid"


def test_a_schema_file_is_part_of_the_version(tmp_path):
    versions = set()
    for kind in ("string", "number"):
        (tmp_path / "s.yaml").write_text(f"type: {kind}")
        check = grader("json_schema", tmp_path, schema="s.yaml")
        assert (grade(check, "1").label == "valid") == (kind == "number")
        versions.add(check.version)
    assert len(versions) == 2


@pytest.mark.parametrize("schema", [ANSWER, json.dumps(ANSWER), False])
def test_a_case_may_bring_its_schema(schema):
    assert label("{{item.schema}}", "{}", item={"schema": schema}) == "invalid"


@pytest.mark.parametrize("schema", ["s.json", None, 3, {"type": "strin"}, "{broken"])
def test_a_bad_schema_from_a_case_is_an_error_and_never_a_file_name(schema, tmp_path):
    (tmp_path / "s.json").write_text("true")
    check = grader("json_schema", tmp_path, schema="{{item.schema}}")
    got = grade(check, "not even JSON", item={"schema": schema})
    assert (got.status, got.evidence["code"]) == ("error", "bad_value")


def test_references_are_never_fetched(tmp_path):
    (tmp_path / "s.json").write_text("true")
    with socket.create_server(("127.0.0.1", 0)) as server:
        served = f"http://127.0.0.1:{server.getsockname()[1]}/s.json"
        for address in (served, (tmp_path / "s.json").as_uri()):
            with pytest.raises(SettingError, match="never fetched"):
                grader("json_schema", schema={"$ref": address})
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


def test_patterns_run_in_linear_time():
    assert label({"pattern": "^(a+)+$"}, json.dumps("a" * 5000 + "!")) == "invalid"
    with pytest.raises(SettingError, match="lookaround"):
        grader("json_schema", schema={"pattern": "(?=a)b"})


def test_evidence_is_masked_and_bounded():
    check = grader("json_schema", schema={"items": {"type": "number"}})
    got = grade(check, json.dumps([f"\n{PLANTED_KEY}"] * 100))
    assert len(got.evidence["errors"]) == 20
    assert PLANTED_KEY[10:30] not in str(got.evidence)
    assert len(grade(check, json.dumps(["x"] * 50_000)).evidence["errors"]) == 1


@pytest.mark.parametrize(
    ("schema", "meant"),
    [
        ({"requird": ["a"]}, "required"),
        ({"properties": {"a": {"anyOf": [{"max_length": 3}]}}}, "maxLength"),
        ({"$defs": {"a": {"items": {"max": 3}}}}, "maximum"),
        ({"name": "answer", "schema": ANSWER}, "schema"),
    ],
)
def test_a_misspelt_keyword_stops_the_load(schema, meant):
    with pytest.raises(SettingError, match=f'Did you mean "\\$?{meant}"'):
        grader("json_schema", schema=schema)


def test_annotations_data_and_a_cases_own_schema_are_not_held_to_the_keywords():
    notes = {"x-required": 1, "example": {"requird": 1}, "nullable": True, "$id": "urn:a"}
    assert label({**notes, "properties": {"requird": {"const": {"typ": 1}}}}, "{}") == "valid"
    assert label("{{item.schema}}", "{}", item={"schema": {"note": "a"}}) == "valid"


def test_a_known_format_is_enforced():
    texts = '"2030-01-31"', '"tomorrow"'
    assert [label({"format": "date"}, text) for text in texts] == ["valid", "invalid"]
    assert label({"format": "order-number"}, '"tomorrow"') == "valid"
