"""Replay and shadow runs on a store."""

import asyncio

import pytest
from msgspec.structs import replace

from support.auditing import all_records, opened, rewrite, stored
from support.commands import wait_until
from support.contracts import CHECKS, JUDGES, output, policy, write_contract
from support.grading import PLANTED_KEY
from support.judge_server import verdict
from vetoline.audit.replay import replay
from vetoline.schemas.records import JudgeGrade

SIGNED = ("--owner", "support-lead", "--reason", "Fine", "--evidence", "T-1")


def found(project):
    async def run():
        async with opened(project.folder / ".vetoline") as log:
            return await replay(log)

    return {(d.case_id, d.kind, d.was, d.now) for d in asyncio.run(run()).differences}


def changing(case_id, /, **fields):
    return lambda one: replace(one, **fields) if one.case_id == case_id else one


def test_a_replay_needs_only_the_log_and_writes_nothing(graded):
    graded.run("override", "long", "--to", "pass", *SIGNED)
    (graded.folder / "graders.json").unlink()
    graded.env["VETOLINE_POLICY"] = "policy.json"
    before = all_records(graded.folder / ".vetoline")
    proof = graded.json("replay")
    assert (proof["checked"], proof["differences"], proof["pending"]) == (5, [], 0)
    assert all_records(graded.folder / ".vetoline") == before


def test_a_changed_decision_exits_1_and_is_named(graded):
    rewrite(graded, "dispositions", changing("leak", disposition="pass", vetoed=False))
    (difference,) = graded.json("replay", exits=1)["differences"]
    assert [difference[key] for key in ("case_id", "was", "now")] == ["leak", "pass", "fail"]
    assert "another disposition, vetoed" in graded.run("replay", "leak", exits=1).stdout
    assert graded.json("replay", "ok", "curt")["checked"] == 2


@pytest.mark.parametrize("case_id", ["leak", "ok", "long"])
def test_a_removed_decision_is_absent(graded, case_id):
    rewrite(graded, "dispositions", lambda one: one.case_id != case_id and one)
    assert {difference[:3] for difference in found(graded)} == {(case_id, "absent", None)}


def test_a_changed_grade_gives_another_decision(graded):
    def forgive(one):
        if isinstance(one, JudgeGrade) and one.grade.status == "fail":
            return replace(one, grade=replace(one.grade, status="pass", label="pass"))
        return one

    rewrite(graded, "grades", forgive)
    assert found(graded) == {("curt", "differs", "fail", "pass")}


def test_a_decision_that_no_grades_caused_is_found(graded):
    rewrite(graded, "dispositions", changing("ok", case_id="forged", case_key="f" * 32))
    assert found(graded) == {("forged", "no_cause", "pass", None), ("ok", "absent", None, "pass")}


def test_a_policy_that_was_changed_or_removed_proves_nothing(graded):
    def relax(one):
        rules = {**one.body.get("rules", {}), "required": []}
        return replace(one, body={**one.body, "rules": rules})

    rewrite(graded, "policies", relax)
    assert [difference[1] for difference in found(graded)] == ["policy_altered"] * 4
    rewrite(graded, "policies", lambda one: None)
    assert [difference[1] for difference in found(graded)] == ["policy_absent"] * 4


def test_a_range_of_time_and_runs_choose_what_is_checked(graded):
    graded.run("override", "long", "--to", "pass", *SIGNED)
    overridden_at = stored(graded, "dispositions")[-1].decided_at
    assert graded.json("replay", "--since", overridden_at)["checked"] == 1
    assert graded.json("replay", "--since", "1d", "--until", overridden_at)["checked"] == 4

    write_contract(graded, CHECKS)
    graded.run("grade", "a.jsonl")
    assert graded.json("replay", "long", "--all-runs")["checked"] == 3


@pytest.mark.parametrize(
    ("args", "cure"),
    [
        (["nobody"], 'no case "nobody"'),
        (["--since", "yesterday"], "such as 30m"),
        (["--since", "1h", "--until", "2h"], "must be before"),
        (["--follow"], "--policy FILE"),
        (["--policy", "other.json"], "name others with --graders"),
    ],
)
def test_a_slip_is_told_its_cure(graded, args, cure):
    graded.write("other.json", {"policyId": "other", "requiredGraders": ["tone"]})
    assert cure in graded.run("replay", *args, exits=2).stderr


def test_a_shadow_run_records_its_answers_once_and_routes_nothing(graded):
    rules = [{"grader": "helpful", "when": "fail", "reason": "curt"}]
    graded.write("new.json", policy(CHECKS + JUDGES, reviewRules=rules))
    before = all_records(graded.folder / ".vetoline")
    first = graded.json("replay", "--policy", "new.json")
    assert (first["checked"], first["recorded"]) == (4, 4)
    moves = [(d["case_id"], d["was"], d["now"]) for d in first["differences"]]
    assert moves == [("curt", "fail", "review")]
    assert graded.json("replay", "--policy", "new.json") == {**first, "recorded": 0}
    after = all_records(graded.folder / ".vetoline")
    assert [topic for topic in after if after[topic] != before[topic]] == ["shadows"]


def test_a_shadow_run_under_the_very_same_policy_changes_nothing(project, judge):
    graders = [{**one, "criterion": "size"} for one in (CHECKS[1], JUDGES[0])]
    judge.script = lambda request: verdict("fail" if "Answer short" in request.text else "pass")
    write_contract(project, [CHECKS[0], *graders])
    rows = [output("ok"), output("short"), output("long", "word " * 100)]
    project.run("grade", project.write("a.jsonl", [*rows, output("leak", PLANTED_KEY)]))
    decisions = stored(project, "dispositions")
    assert [d.case_id for d in decisions if "disagreements" in d.routes] == ["short", "long"]

    (project.folder / "graders.json").unlink()
    shadowed = project.json("replay", "--policy", "policy.json")
    assert (shadowed["checked"], shadowed["differences"]) == (4, [])
    assert shadowed["policy"]["digest"] == decisions[0].policy.digest
    assert [s.reasons for s in stored(project, "shadows")] == [d.reasons for d in decisions]


def test_a_shadow_that_needs_a_skipped_grade_is_incomplete(graded):
    graded.write("lax.json", [{**CHECKS[0], "severity": "info"}, CHECKS[1], *JUDGES])
    for required in (JUDGES, []):
        args = ("--graders", "lax.json", "--policy", graded.write("new.json", policy(required)))
        (shadow,) = graded.json("replay", *args)["differences"]
        assert (shadow["case_id"], shadow["now"]) == ("leak", "incomplete")
        assert shadow["reasons"][0]["code"] == "not_graded"


def test_a_following_shadow_run_takes_new_decisions_until_it_is_stopped(project):
    write_contract(project, CHECKS)
    project.run("grade", project.write("a.jsonl", [output("first")]))
    veto = {"grader": "brevity", "when": "fail", "reason": "long"}
    project.write("new.json", policy(CHECKS, vetoes=[veto]))
    following = project.start("replay", "--policy", "new.json", "--follow", "--all-runs")
    wait_until(lambda: stored(project, "shadows"))
    project.run("grade", project.write("b.jsonl", [output("late", "word " * 100)]))
    following.wait_for("late: fail → fail, vetoed (brevity: long)")
    assert following.stop() == 0
    assert "1 of 2 cases" in following.output
