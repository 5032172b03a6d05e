"""The examples in docs/graders.md load, and grade a case as the page says."""

import re

import pytest

from support.docs import blocks
from support.grading import case, grade, tool
from vetoline.graders.catalog import CATALOG
from vetoline.graders.config import read_document
from vetoline.graders.loading import build_graders
from vetoline.graders.masking import Masker
from vetoline.graders.templates import Template
from vetoline.graders.view import View

CHECK, REFUND = tool("check_eligibility", order=7), tool("refund", order=7, amount=50)
TEXT = "I refunded $50 for ORD-7 [returns]."
JSON_TEXT = '{"answer": "Done", "lines": [{"price": 0.1}, {"price": 0.2}], "total": 0.3}'
ITEM = {
    "topic": "refund",
    "max_chars": 80,
    "order_id": "ORD-7",
    "order_total": 50,
    "sources": ["returns"],
    "answer": "I refunded $50 for ORD-7.",
    "messages": [
        {"role": "user", "content": "Can I return order 7?"},
        {"role": "assistant", "tool_calls": [CHECK]},
        {"role": "tool", "name": "check_eligibility", "content": "eligible"},
    ],
}


@pytest.mark.parametrize(
    "example", blocks("graders.md", "yaml"), ids=lambda text: text.split("name: ")[1][:12]
)
def test_each_example_loads_and_passes_a_good_case(example, tmp_path):
    (tmp_path / "rules.py").write_text(blocks("graders.md", "python")[0])
    (tmp_path / "graders.yaml").write_text(example)
    for check in build_graders(read_document(tmp_path / "graders.yaml"), tmp_path):
        text = JSON_TEXT if check.name in ("schema", "total_adds_up") else TEXT
        got = grade(check, text, item=ITEM, tools=[CHECK, REFUND], slices={"language": "en"})
        assert (got.status, check.warnings()) == ("pass", []), got


def test_every_check_has_an_example():
    checks = {name for name, kind in CATALOG.classes() if ".checks." in kind.__module__}
    assert checks <= set(re.findall(r"type: (\w+)", "".join(blocks("graders.md", "yaml"))))


def test_the_transcript_is_as_shown():
    view = View(case("Yes, I have refunded it.", item=ITEM, tools=[REFUND]), Masker())
    assert [Template("{{sample.transcript}}\n").text(view)] == blocks("graders.md", "text")
