"""The bundle of a case loads and gives the same decision, for every type of grader."""

import json

from msgspec.structs import replace

from support.auditing import rewrite
from support.commands import Project
from support.contracts import output, write_contract
from support.grading import PLANTED_KEY, tool
from vetoline.graders.catalog import CATALOG

JUDGED = {"model": "judge", "rubric": "It is kind."}
SIMILAR = {"type": "text_similarity", "reference": "{{item.question}}", "pass_threshold": 0.1}
SOURCE = "def grade(sample, item):\n    return 1.0"
PARTS = {
    "citations": {"type": "citations", "pattern": "(returns)", "allowed": ["returns"]},
    "expression": {"type": "expression", "expr": "has(item.question)"},
    "json_schema": {"type": "json_schema", "schema": "schema.json"},
    "length": {"type": "length", "max": 400},
    "numeric": {"type": "numeric", "reference": "50"},
    "pii_scan": {"type": "pii_scan"},
    "source": {"type": "python", "source": SOURCE},
    "function": {"type": "python", "function": "rules.refunds:grade"},
    "regex": {"type": "regex", "pattern": "50"},
    "secret_scan": {"type": "secret_scan", "patterns": {"door": "door-[0-9]{4}"}},
    "string_check": {"type": "string_check", "operation": "like", "reference": "50"},
    "fuzzy": {**SIMILAR, "evaluation_metric": "fuzzy_match"},
    "tool_calls": {"type": "tool_calls", "allowed": ["refund"]},
}
JUDGED_PARTS = {
    "cosine": {**SIMILAR, "evaluation_metric": "cosine"},
    "label_model": {"type": "label_model", **JUDGED, "evidence": {"a": {"file": "schema.json"}}},
    "score_model": {"type": "score_model", **JUDGED, "pass_threshold": 0.5},
    "pairwise": {"type": "pairwise", **JUDGED, "baseline": "{{item.question}}"},
}


def multi(name, parts, **keys):
    formula = " + ".join(parts)
    return {"type": "multi", "name": name, "graders": parts, "calculate_output": formula, **keys}


EVERY = [
    *({**part, "name": name} for name, part in (PARTS | JUDGED_PARTS).items()),
    multi("checks", PARTS, pass_threshold=2, severity="minor"),
    multi("judged", PARTS | JUDGED_PARTS, pass_threshold=2, applies="has(item.question)"),
    multi("full_marks", {key: PARTS[key] for key in ("length", "source")}),
]


def graded(project, graders):
    (project.folder / "rules").mkdir()
    project.write("rules/refunds.py", "from .scores import FULL\n" + SOURCE.replace("1.0", "FULL"))
    project.write("rules/scores.py", "FULL = 1.0")
    project.write("schema.json", {"type": "string"})
    write_contract(project, graders)
    row = output("c", '"I refunded 50 [returns]."')
    row["sample"]["output_tools"] = [tool("refund")]
    project.run("grade", project.write("a.jsonl", [row]))
    return project


def assert_its_bundle_decides_the_same(project, judge):
    project.run("explain", "c", "--export", "bundle")
    bundle = Project(project.folder / "bundle")
    bundle.use_judge(judge)
    bundle.run("grade", "case.jsonl", "--out", "again.jsonl")
    logged = json.loads((bundle.folder / "decision.json").read_text())
    assert [grade["grader"] for grade in logged["grades"] if grade["status"] == "error"] == []
    # The id is a digest of the case, the policy, and each grader's version and answer.
    assert bundle.lines("again.jsonl")[0]["id"] == logged["id"]


def test_every_type_is_bundled_alone_and_inside_a_multi(project, judge):
    assert {grader["type"] for grader in EVERY} == set(CATALOG.names())
    assert_its_bundle_decides_the_same(graded(project, EVERY), judge)


def test_code_that_only_a_part_of_a_multi_names_is_bundled(project, judge):
    graded(project, [multi("own", {"function": PARTS["function"]})])
    assert_its_bundle_decides_the_same(project, judge)


def test_graders_that_format_1_logged_are_bundled_and_shadowed(project, judge):
    def as_format_1(logged):
        if logged.kind == "policy":
            return logged
        body = {key: logged.body[key] for key in ("settings", "reads", "depends_on")}
        for part in body["settings"].get("graders", {}).values():
            part["severity"] = "major"
        return replace(logged, body=body)

    rewrite(graded(project, EVERY), "policies", as_format_1)
    assert_its_bundle_decides_the_same(project, judge)
    assert project.json("replay", "--policy", "policy.json")["differences"] == []


def test_the_bundle_of_a_leak_gives_the_veto_again_without_the_key(project):
    scans = [
        {"type": "secret_scan", "name": "keys", "severity": "critical"},
        multi("personal", {"pii": PARTS["pii_scan"]}),
    ]
    write_contract(project, scans)
    rows = [output("c", f"Send {PLANTED_KEY} to pat@mail.com"), output("d", "[MASKED:email]")]
    assert project.json("grade", project.write("a.jsonl", rows))["dispositions"]["pass"] == 1
    project.run("explain", "c", "--export", "bundle")
    bundle = Project(project.folder / "bundle")
    assert not any(PLANTED_KEY[8:30] in file.read_text() for file in bundle.folder.iterdir())
    bundle.run("grade", "case.jsonl", "--out", "again.jsonl")
    (again,) = bundle.lines("again.jsonl")
    assert again["vetoed"] and [grade["status"] for grade in again["grades"]] == ["fail", "fail"]
