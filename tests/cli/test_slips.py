"""The slips that a new user makes cost nothing, and are named."""

import subprocess

import pytest

from support.contracts import CHECKS, JUDGES, output, write_contract
from support.grading import PLANTED_KEY
from support.judge_server import failure


def graded(project, rows, *options, exits=0):
    write_contract(project, CHECKS)
    return project.run("grade", project.write("a.jsonl", rows), *options, exits=exits)


def test_only_a_grader_that_is_named_optional_lets_its_outage_pass(project, judge):
    judge.script = failure(400)
    project.write("graders.json", [*CHECKS, JUDGES[0]])
    project.write("a.jsonl", [output("a")])
    project.write("policy.json", {"policyId": "p", "gate": {"maxVetoes": 1}})
    assert project.json("grade", "a.jsonl", exits=3)["dispositions"]["incomplete"] == 1
    project.write("policy.json", {"policyId": "p", "requiredGraders": ["brevity"]})
    assert project.json("grade", "a.jsonl", exits=3)["dispositions"]["incomplete"] == 1
    project.write("policy.json", {"policyId": "p", "optionalGraders": ["grounded"]})
    assert project.json("grade", "a.jsonl")["dispositions"]["pass"] == 1


def test_the_demo_does_not_take_the_place_of_a_real_run(project):
    project.run("demo")
    assert "--store" not in project.run("demo").stdout
    graded(project, [output("mine")])
    assert "--store .vetoline/demo" in project.run("demo").stdout
    assert project.json("report")["cases"] == 1


def test_git_ignores_a_store(project):
    graded(project, [output("a")])
    graded(project, [output("a")], "--store", "elsewhere")
    subprocess.run(["git", "init", "-q"], cwd=project.folder, check=True)
    status = subprocess.check_output(["git", "status", "--short"], cwd=project.folder, text=True)
    assert "a.jsonl" in status and "vetoline" not in status and "elsewhere" not in status


def test_unreadable_rows_are_listed_masked_and_can_be_dismissed(project):
    rows = f'{{"output": "Fine."}}\n{{"output": "{PLANTED_KEY}\n'
    said = graded(project, rows, "--store", "s", exits=3).stderr
    hint = said.partition("For all of them: vetoline ")[2].splitlines()[0].split()
    listed = project.run(*hint).stdout
    assert "1 dead letter" in listed and PLANTED_KEY not in listed
    project.run("gate", "--store", "s", exits=1)
    project.run("retry", "--dead-letters", "--dismiss-as", "platform", "--store", "s")
    project.run("gate", "--store", "s")
    assert "platform" in project.run("tail", "resends", "--from-start", "--store", "s").stdout


def test_a_bundle_brings_its_graders_code(project):
    project.write("rules.py", "def short(sample, item):\n    return False\n")
    write_contract(project, [{"type": "python", "name": "short", "function": "rules:short"}])
    project.run("grade", project.write("a.jsonl", [output("a")]))
    project.run("explain", "a", "--export", "bundle")
    project.folder /= "bundle"
    assert project.json("grade", "case.jsonl")["dispositions"]["fail"] == 1


def test_exported_labels_replace_no_other_cases(project):
    graded(project, [output("a")])
    project.run("label", "a", "--as", "pass", "--by", "support-lead")
    project.write("kept.jsonl", [output("other")])
    assert "would lose" in project.run("labels", "--out", "kept.jsonl", exits=2).stderr
    assert project.lines("kept.jsonl") == [output("other")]
    project.run("labels", "--out", "a.jsonl")
    assert (project.folder / "a.jsonl").stat().st_mode & 0o777 == 0o600


def test_a_path_that_no_record_has_is_named(project):
    maps = "--map", "slices.language=lang", "--map", "id=ticket"
    said = graded(project, [{"output": "A.", "ticket": 1}, {"output": "B."}], *maps).stderr
    assert 'No record had "lang"' in said and '"ticket"' not in said


def test_a_usage_error_repeats_no_key(project):
    for args in ([PLANTED_KEY], ["explain", "a", PLANTED_KEY], ["replay", "--run", PLANTED_KEY]):
        said = project.run(*args, exits=2).stderr
        assert "[MASKED:" in said and PLANTED_KEY not in said


def test_check_flags_a_field_in_single_braces(project):
    check = {"type": "string_check", "name": "same", "operation": "eq", "reference": "{answer}"}
    project.write("graders.json", [check])
    done = project.run("check")
    assert '"{answer}" in reference is only text' in done.stdout + done.stderr


def test_a_policy_beside_the_graders_is_used_and_two_candidates_are_refused(project):
    (project.folder / "other").mkdir()
    graders = "--graders", project.write("other/graders.json", CHECKS)
    project.write("other/policy.json", {"policyId": "beside"})
    assert project.json("check", *graders)["policy"]["id"] == "beside"
    write_contract(project, CHECKS)
    both = "Both other/policy.json and policy.json"
    assert both in project.run("check", *graders, exits=2).stderr
    new = project.write("a.jsonl", [output("a")]), "--new-graders", graders[1]
    assert both in project.run("compare", *new, exits=2).stderr
    absolute = project.folder / "graders.json"
    assert project.json("check", "--graders", absolute)["policy"]["id"] == "test"


SECRETS = {"type": "secret_scan", "name": "secrets"}


def test_another_policys_limits_do_not_open_the_gate(project):
    project.write("graders.json", [SECRETS])
    project.write("release.json", {"policyId": "release", "gate": {"minPassRate": 0.99}})
    project.write("a.jsonl", [{"output": "Hello."}])
    project.run("grade", "a.jsonl", "--policy", "release.json")
    assert [one["code"] for one in project.json("gate", exits=1)["reasons"]] == ["policy_changed"]


def test_a_secret_scan_that_a_formula_could_outweigh_does_not_load(project):
    parts = {"clean": {"type": "secret_scan"}, "short": {"type": "length", "max": 99}}
    project.write(
        "graders.json", [{"type": "multi", "graders": parts, "calculate_output": "short"}]
    )
    assert "a grader of its own" in project.run("check", exits=2).stderr


@pytest.mark.parametrize(
    ("record", "options", "named"),
    [
        ({"output": "x", "calls": []}, ["--map", "tools=cals"], '"cals"'),
        ({"data": [{"output": "x"}], "results": [{"output": "y"}]}, [], "--records"),
        ({"output": "x", "output_text": "y"}, [], "--map output="),
    ],
)
def test_output_that_would_go_unread_stops_the_run(project, record, options, named):
    project.write("graders.json", [SECRETS])
    project.write("a.jsonl", [record])
    assert named in project.run("grade", "a.jsonl", *options, exits=2).stderr
