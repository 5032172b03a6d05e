import json

import pytest

from support.grading import grade, grader, tool

# With no known prefix, it is a secret only beside a name such as api_key.
TOKEN = "q8Zr3Lw0Xc7Vb2Nm9Ks4" + "Dj6Hf1Ga5Pe8RyTu"
KEY = "{{sample.output_json.api_key}}"


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        ("string_check", {"input": KEY, "operation": "eq", "reference": "none"}),
        ("regex", {"input": KEY, "pattern": r"\w{12}", "expect": "absent"}),
        ("json_schema", {"schema": {"properties": {"api_key": {"type": "null"}}}}),
        ("tool_calls", {"arguments": {"send": {"api_key": {"max": 1}}}}),
        ("tool_calls", {"forbidden": ["send"]}),
        ("expression", {"expr": "sample.output_json.api_key == ''"}),
    ],
)
def test_a_secret_known_only_by_its_name_stays_out_of_evidence(kind, settings):
    text, tools = json.dumps({"api_key": TOKEN}), [tool("send", api_key=TOKEN)]
    got = grade(grader(kind, **settings), text, tools=tools)
    assert got.status == "fail"
    assert TOKEN[:10] not in str(got.evidence)


def test_a_check_that_raises_gives_an_error_grade():
    check = grader("length", max=1)
    check.observe = lambda view: 1 / 0
    got = grade(check)
    assert (got.status, got.label, got.evidence["code"]) == ("error", None, "grader_raised")
