"""Every example in the pages on judges loads and grades."""

import re
from pathlib import Path

import pytest

from support.grading import grade
from support.judge_server import JudgeServer
from support.judging import judged
from vetoline.graders.base import Judge
from vetoline.graders.config import read_document
from vetoline.graders.loading import build_graders

DOCS = Path(__file__).parents[3] / "docs"
PAGES = "".join((DOCS / page).read_text() for page in ("judges.md", "openai.md"))
EXAMPLES = re.findall(r"```(yaml|json)\n(.*?)```", PAGES, re.DOTALL)
ITEM = {"question": "When?", "answer": "Monday", "policy": "Be brief.", "previous_answer": "Soon."}


@pytest.mark.parametrize(("suffix", "text"), EXAMPLES, ids=range(len(EXAMPLES)))
def test_an_example_grades_without_an_error(suffix, text, tmp_path, monkeypatch):
    with JudgeServer() as server:
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        path = tmp_path / f"graders.{suffix}"
        path.write_text(re.sub(r"(?<=base_url: )\S+", server.url, text))
        for one in build_graders(read_document(path), tmp_path, "gpt-6-luna"):
            run = judged if isinstance(one, Judge) else grade
            assert run(one, "On Monday.", item=ITEM).status != "error"
            assert one.warnings() == []
