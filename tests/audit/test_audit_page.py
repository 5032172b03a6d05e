"""The commands and examples of docs/audit.md, in order."""

import shlex
import subprocess
import sys

from support.docs import blocks
from support.judge_server import failure, verdict


def first_answers(request):
    if "helpful" not in request.labels:
        return None
    if "sleeping" in request.text:
        return failure(400)
    return verdict("unhelpful") if "gift card" in request.text else None


def test_the_page_s_commands_run(project, judge):
    top, printed = project.folder, {}
    judge.script = first_answers
    for line in "".join(blocks("audit.md", "sh")).splitlines():
        for command in line.split(" && "):
            program, *args = shlex.split(command)
            if program == "cd":
                project.folder = top / args[0]
                continue
            is_first_run = args == ["grade", "traffic.jsonl"]
            printed[command] = project.run(*args, exits=3 if is_first_run else 0).stdout
            if is_first_run:
                judge.script = None
                project.write("stricter.json", blocks("audit.md", "json")[0])
        project.folder = top

    assert "5 of 5" in printed["vetoline explain unknown-rule --rerun 5"]
    assert "no_next_step" in printed["vetoline replay --policy stricter.json"]
    assert "Retried 1 of 1" in printed["vetoline retry --since 6h"]
    assert "the same again" in printed["vetoline replay --store audit-log"]
    (code,) = blocks("audit.md", "python")
    read = subprocess.run([sys.executable, "-c", code], cwd=top, capture_output=True, text=True)
    assert "leaked-key 1 fail" in read.stdout
