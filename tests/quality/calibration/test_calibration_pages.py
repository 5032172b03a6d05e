"""The pages on calibration and on changing a policy work as they are written."""

import json
import re
import shlex
import shutil

import pytest

from support.docs import blocks
from support.judge_server import verdict


def run_commands(project, page):
    shown = []
    for line in "".join(blocks(page, "sh")).splitlines():
        program, *args = shlex.split(line, comments=True)
        if program == "cp":
            shutil.copy(*(project.folder / name for name in args))
        else:
            shown.append(project.run(*args, exits=int("# exits 1" in line)).stdout)
    return shown


@pytest.fixture
def starter(project, judge):
    """The starter, with judges that agree with its labels."""
    project.run("init")
    rows = project.lines("calibration.jsonl")

    def script(request):
        name = "policy_grounding" if "ungrounded" in request.labels else "helpfulness"
        failing = [row for row in rows if row["labels"].get(name, {}).get("label") == "fail"]
        texts = ["have 60 days", *(f">{row['sample']['output_text']}<" for row in failing)]
        return verdict(request.labels[1]) if any(t in request.text for t in texts) else None

    judge.script = script
    return project


def test_the_page_on_calibration(starter):
    shown = run_commands(starter, "calibration.md")
    assert "0 false accepts" in shown[0] and "current" in shown[2] and "holdout" in shown[3]
    assert (starter.folder / "policy.table.json").exists()

    example, rules = map(json.loads, blocks("calibration.md", "json"))
    policy = json.loads((starter.folder / "policy.json").read_text())
    starter.write("policy.json", policy | rules)
    example["item"] |= {"policy": "Returns within 30 days.", "order": None}
    files = "calibration.jsonl", starter.write("more.jsonl", [example])
    assert (
        "policy_grounding: decides at least 90%" in starter.run("calibrate", *files, exits=1).stdout
    )


def test_the_page_on_changing_a_policy(starter):
    page = "changing-policy.md"
    starter.write("next.json", *blocks(page, "json"))
    starter.write("approved-changes.yaml", *blocks(page, "yaml"))
    shown = run_commands(starter, page)
    changed = re.search(r"0 intentional, ([1-9]\d*) unexplained", shown[0])[1]
    assert f"{changed} intentional, 0 unexplained" in shown[1]
    assert "1 intentional, 0 unexplained" in shown[4]
    assert re.findall(r"cases under support-answer-release-(v\d)", "".join(shown)) == [
        "v4",
        "v5",
        "v4",
    ]
