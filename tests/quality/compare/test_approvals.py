import json

import pytest

from vetoline.quality.compare.approvals import read_approvals
from vetoline.schemas.errors import UserError
from vetoline.schemas.records import Reason

MEANT = {"was": "pass", "now": "fail", "rationale": "It is too late."}
DECIDING = Reason("no_objection", "otherwise"), Reason("grader_failed", "severity", "words")


def approvals(folder, content):
    path = folder / "approved.yaml"
    path.write_text(content if isinstance(content, str) else json.dumps(content))
    return read_approvals(path)


@pytest.mark.parametrize(
    ("selects", "covers"),
    [
        ({"cases": [17]}, True),
        ({"grader": "words"}, True),
        ({"reason": "grader_failed", "grader": "words"}, True),
        ({"cases": ["18"]}, False),
        ({"cases": ["17"], "now": "review"}, False),
        ({"cases": ["17"], "reason": "other"}, False),
        ({"reason": "no_objection", "grader": "words"}, False),
    ],
)
def test_an_approval_covers_only_the_change_that_it_names(tmp_path, selects, covers):
    read = approvals(tmp_path, [MEANT | selects])
    assert read.rationale("17", "pass", "fail", DECIDING) == (
        MEANT["rationale"] if covers else None
    )
    assert read.unused() == ([] if covers else [1])


def test_a_file_of_comments_approves_nothing(tmp_path):
    assert approvals(tmp_path, "# None yet.\n").rationale("17", "pass", "fail", DECIDING) is None


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ([{**MEANT, "cases": ["a"], "rationale": " "}], "say why"),
        ([MEANT], "say which changes"),
        ({"a": "fine by me"}, "It is a list of approvals"),
    ],
)
def test_an_approval_needs_a_rationale_and_a_scope(tmp_path, content, message):
    with pytest.raises(UserError, match=message):
        approvals(tmp_path, content)
