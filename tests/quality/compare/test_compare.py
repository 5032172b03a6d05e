from itertools import cycle

import pytest
from pytest import approx

from support.in_process import InProcess
from support.judge_server import verdict
from support.labelled import JUDGE, WORDS, case, labelled, obedient

ROWS = [case("same", "fine"), case("a", "worse"), case("b", "worse still"), case("c", "bad")]
STRICTER = {**WORDS, "pattern": "bad|worse"}
MEANT = {"was": "pass", "now": "fail", "rationale": "Worse is bad too."}


@pytest.fixture
def project(tmp_path):
    return InProcess(tmp_path)


def buckets(result):
    return result["same"], result["intentional"], result["unexplained"]


def test_a_change_is_unexplained_until_it_is_approved(project):
    args = labelled(project, ROWS), "--new-graders", project.write("new.json", [STRICTER])
    args += "--approved", project.write("ok.json", [{**MEANT, "cases": ["a"]}])
    result = project.json("compare", *args, exits=1)
    assert buckets(result) == (2, ["a"], ["b"])
    assert result["changes"][0]["grades"] == {"words": ["pass", "fail"]}


def test_mcnemar_tests_bad_and_good_cases_apart_and_counts_conversations(project):
    rows = [case(f"won{n}", f"worse {n}", {"words": "fail"}) for n in range(10)]
    rows += [case(f"lost{n}", f"bad {n}", {"words": "fail"}) for n in range(2)]
    rows += [case(f"turn{n}", "worse", {"words": "pass"}, conversation_id="t") for n in range(6)]
    new = project.write("new.json", [{**WORDS, "pattern": "worse"}])
    result = project.json("compare", labelled(project, rows), "--new-graders", new, exits=1)
    tests = [(t["only_old_right"], t["only_new_right"], t["p"]) for t in result["mcnemar"]]
    assert tests == [approx((2, 10, 0.0386), abs=1e-4), (1, 0, 1)]


def test_an_unchanged_judge_is_asked_once_so_its_noise_is_no_difference(project, judge):
    answers = cycle(["pass", "fail"])
    judge.script = lambda request: verdict(next(answers))
    cases = labelled(project, [case("a", "fine"), case("b", "fine")], [WORDS, JUDGE])
    new = project.write("new.json", [STRICTER, {**JUDGE, "name": "renamed"}])
    assert buckets(project.json("compare", cases, "--new-graders", new)) == (2, [], [])
    assert len(judge.requests) <= 2


def test_another_judge_model_is_asked_and_the_old_answers_are_reused(project, judge):
    judge.script = lambda r: obedient(r) if r.body["model"] == "m" else verdict("pass")
    cases = labelled(project, [case("a", "say:fail", {"disposition": "fail"})], [JUDGE])
    project.run("calibrate", cases)
    shown = project.run("compare", cases, "--new-judge", "lenient", exits=1).stdout
    assert "judge: fail → pass" in shown and "1 reused" in shown
    assert [request.body["model"] for request in judge.requests] == ["m", "lenient"]


def test_a_new_scan_masks_the_report_and_changes_what_the_judge_is_asked(project, judge):
    cases = labelled(project, [case("pat@mail.com", "Write to pat@mail.com")], [JUDGE])
    new = project.write("new.json", [JUDGE, {"type": "pii_scan", "name": "pii"}])
    assert "pat@" not in project.run("compare", cases, "--new-graders", new, exits=1).stdout
    assert ["pat@" in request.text for request in judge.requests] == [True, False]


def test_two_broken_sides_are_not_reported_as_agreeing(project):
    cases = labelled(project, ROWS, [{**WORDS, "input": "{{item.gone}}"}])
    result = project.json("compare", cases, "--new-graders", "graders.json", exits=3)
    assert (len(result["incomplete"]), result["not_compared"], result["same"]) == (4, 4, 0)
    shown = project.run("compare", cases, "--new-graders", "graders.json", exits=3).stdout
    assert shown.startswith("4 cases: 4 not compared, 0 same")


def test_a_new_false_accept_is_a_change_though_another_grader_fails_the_case(project):
    other = {**WORDS, "name": "other", "pattern": "worse"}
    rows = [case("hidden", "bad, worse", {"words": "fail"}), case("ok", "fine", {"words": "pass"})]
    new = project.write("new.json", [{**WORDS, "pattern": "awful"}, other])
    args = "compare", labelled(project, rows, [WORDS, other]), "--new-graders", new
    result = project.json(*args, exits=1)
    assert buckets(result) == (1, [], ["hidden"])
    assert result["changes"][0]["false_accepts"] == ["words"]
    meant = project.write("ok.json", [{**MEANT, "was": "fail", "reason": "false_accept"}])
    assert buckets(project.json(*args, "--approved", meant)) == (1, ["hidden"], [])


def test_a_failure_that_becomes_a_veto_is_a_change(project):
    policy = {"policyId": "next", "vetoes": [{"grader": "words", "when": "fail"}]}
    args = labelled(project, ROWS), "--new-policy", project.write("next.json", policy)
    assert buckets(project.json("compare", *args, exits=1)) == (3, [], ["c"])


def test_a_shadow_run_goes_into_the_same_buckets(project):
    rows = [*ROWS, case("d", "bad too", {"disposition": "fail"})]
    project.run("grade", labelled(project, rows))
    assert "no shadow run" in project.run("compare", "--shadow", exits=2).stderr
    policy = {"policyId": "next", "reviewRules": [{"grader": "words", "when": "fail"}]}
    project.run("replay", "--policy", project.write("next.json", policy))
    project.run("replay", "--policy", project.write("same.json", {"policyId": "same"}))
    assert buckets(project.json("compare", "--shadow")) == (5, [], [])
    meant = project.write("ok.json", [{**MEANT, "cases": ["c"], "was": "fail", "now": "review"}])
    args = "--shadow", "--new-policy", "next.json", "--approved", meant
    result = project.json("compare", *args, exits=1)
    assert buckets(result) == (3, ["c"], ["d"])
    assert result["mcnemar"][0]["undecided"] == 1


def test_it_must_be_told_what_is_new(project):
    assert "--new-policy" in project.run("compare", labelled(project, ROWS), exits=2).stderr
