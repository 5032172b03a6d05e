"""The commands of docs/gate.md and docs/report.md run, and print what the pages say."""

import json
import re
import shlex
from pathlib import Path
from typing import get_args

from support.contracts import CHECKS, output, write_contract
from support.gating import TOO_LONG, Release, outputs
from vetoline.quality.gate.findings import Code

DOCS = Path(__file__).parents[3] / "docs"
GATE, REPORT = ((DOCS / name).read_text(encoding="utf-8") for name in ("gate.md", "report.md"))


def block(page, language):
    return re.search(rf"```{language}\n(.*?)```", page, re.DOTALL)[1]


def test_the_pages_commands(project):
    def run(page):
        lines = block(page, "sh").splitlines()
        return [Release(project).run(*shlex.split(line)[1:], exits=(0, 1)).stdout for line in lines]

    rows = []
    for language, passing, failing in (("en", 1882, 18), ("fi", 98, 2)):
        slices = {"prompt": "v8", "language": language}
        rows += outputs(language, passing, slices=slices)
        rows += [
            output(f"long-{language}{n}", f"{TOO_LONG}{language}{n}", slices=slices)
            for n in range(failing)
        ]
    project.write("candidate.jsonl", rows)
    write_contract(project, CHECKS, **json.loads(block(GATE, "json")))

    printed = [line.rstrip() for line in run(GATE)[-1].splitlines()]
    assert [line for line in block(GATE, "text").splitlines() if line not in printed] == []
    assert all(f"`{code}`" in GATE for code in get_args(Code))

    whole, finnish, as_json = run(REPORT)
    assert whole.startswith("2,000 cases") and finnish.startswith("100 cases")
    keys = re.findall(r"`(\w+)`", "".join(re.findall(r"[^|]*\|$", REPORT, re.MULTILINE)))
    assert keys and set(keys) <= json.loads(as_json).keys()
