"""Freezes and disagreements on a store."""

from support.contracts import CHECKS, JUDGES, output, write_contract
from support.grading import PLANTED_KEY
from support.judge_server import verdict

LEAD = ("--owner", "support-lead")


def test_a_freeze_shuts_the_gate_across_runs_until_a_person_lifts_it(project):
    sentinels = project.write("s.jsonl", [output("s", labels={"brevity": "pass"})])
    write_contract(project, CHECKS, sentinels={"file": sentinels})
    cases = project.write("a.jsonl", [output("a")])
    project.run("grade", cases)
    frozen = project.json("freeze", *LEAD, "--reason", f"We leaked {PLANTED_KEY}")
    assert frozen["owner"] == "support-lead" and PLANTED_KEY not in frozen["message"]

    project.run("grade", cases)
    assert [reason["code"] for reason in project.json("gate", exits=1)["reasons"]] == ["frozen"]
    assert (
        "--reason must not be blank"
        in project.run("unfreeze", *LEAD, "--reason", " ", exits=2).stderr
    )
    assert project.json("unfreeze", *LEAD, "--reason", "Rotated")["lifted"] == [frozen]
    assert project.json("gate")["open"]
    assert "Nothing is frozen" in project.run("unfreeze", *LEAD, "--reason", "Again").stdout


def test_a_disagreement_is_on_the_decision(project, judge):
    judge.script = verdict("fail")
    write_contract(project, [{**g, "criterion": "size"} for g in (CHECKS[1], JUDGES[0])])
    project.run("grade", project.write("a.jsonl", [output("a")]), "--out", "out.jsonl")
    (decision,) = project.lines("out.jsonl")
    assert (decision["disposition"], decision["routes"]) == ("review", ["disagreements"])
    assert "criterion[size]" in project.run("explain", "a").stdout
