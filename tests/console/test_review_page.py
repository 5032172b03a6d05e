"""The commands and examples of docs/review.md."""

import json
import shlex

from support.console import Console
from support.docs import blocks
from support.grading import NOW
from vetoline.graders.masking import Masker
from vetoline.schemas.overrides import read_override_or_label

ROUTES, OVERRIDE, LABEL = blocks("review.md", "json")


def test_the_commands_run_in_order(project):
    script = "".join(blocks("review.md", "sh")).replace("\\\n", "")
    demo, console, *others = (shlex.split(line)[1:] for line in script.splitlines())
    assert "vetoline console" in project.run(*demo).stdout
    pages = Console(project, command=(*console, "--port", 0))
    for command in others:
        project.run(*command)
    pages.wait_until("/case/leaked-key", lambda page: "Overridden by security" in page.text)
    assert [row["id"] for row in project.lines("reviewed.jsonl")] == ["overpromise"]


def test_the_routes_send_cases_where_they_say(project):
    project.run("init")
    policy = json.loads((project.folder / "policy-checks.json").read_text())
    project.write("routed.json", policy | json.loads(ROUTES))
    files = ("--graders", "graders-checks.yaml", "--policy", "routed.json")
    project.run("grade", "traffic.jsonl", *files, exits=3)
    pages = Console(project)
    assert "overpromise" in pages.get("/cases?queue=legal&priority=high").ids
    assert "leaked-key" in pages.get("/cases?queue=vetoes&owner=on-call").ids


def test_a_clients_messages_are_understood():
    override, label = (
        read_override_or_label(sent.encode(), NOW, Masker().value) for sent in (OVERRIDE, LABEL)
    )
    assert (override.to, override.expires_at) == ("pass", "2099-01-31T09:00:00.000Z")
    assert (label.criterion, label.label) == ("secret_scan", "fail")
