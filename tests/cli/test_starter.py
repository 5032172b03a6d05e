import json
import re
import shlex
import subprocess

import pytest

from support.judge_server import verdict
from support.parts import require
from vetoline.cli.commands.init import STARTER
from vetoline.graders.config import read_document
from vetoline.streams.kafka.local import free_port, missing_program

ALL_FOUR = {"pass": 9, "fail": 5, "review": 1, "incomplete": 1}


def test_the_demo_reaches_all_four_dispositions_and_calls_nobody(project, judge):
    assert project.json("demo")["dispositions"] == ALL_FOUR
    assert judge.requests == []
    shown = project.run("explain", "leaked-key").stdout
    assert "vetoes[0]" in shown and "[MASKED:refund_desk_key]" in shown


def test_the_demo_with_a_judge_uses_that_model_and_the_full_policy(project, judge):
    judge.script = lambda request: verdict("ungrounded") if "60 days" in request.text else None
    result = project.json("demo", "--judge", "my-model")
    assert {request.body["model"] for request in judge.requests} == {"my-model"}
    assert result["graders"]["policy_grounding"] == {
        "pass": 11,
        "fail": 1,
        "abstain": 1,
        "error": 0,
        "skipped": 3,
    }


@pytest.mark.kafka
def test_the_demo_on_kafka_gives_the_same_and_leaves_nothing(project):
    require(missing_program())
    project.env["TMPDIR"] = str(project.folder)
    assert project.json("demo", "--kafka")["dispositions"] == ALL_FOUR
    assert list(project.folder.iterdir()) == []


def test_check_shows_what_each_grader_can_do(project):
    project.run("init")
    graders = {grader["name"]: grader for grader in project.json("check")["graders"]}
    grounding = graders["policy_grounding"]
    assert (grounding["severity"], grounding["owner"]) == ("major", "support")
    assert grounding["slices"] == {"language": ["en"]} and "item.policy" in grounding["input"]
    assert "detected → veto (critical_disclosure)" in graders["secret_scan"]["consequence"]
    assert "fail → reported only" in graders["brevity"]["consequence"]


def test_check_finds_a_template_that_fits_none_of_the_cases(project):
    project.run("init")
    project.run("check", "traffic.jsonl")
    row = project.lines("traffic.jsonl")[0]
    row["item"]["questions"] = row["item"].pop("question")
    done = project.run("check", project.write("b.jsonl", json.dumps(row)), exits=2)
    assert 'no item.question. Did you mean "questions"' in done.stderr


def test_the_checks_under_the_judges_policy_point_to_the_option(project):
    project.run("init")
    done = project.run("check", "--graders", "graders-checks.yaml", exits=2)
    assert done.stderr.startswith("policy.json: ") and "give --policy" in done.stderr


def test_the_calibration_set_is_marked_model_labelled(project, judge):
    project.run("init")
    rows = project.lines("calibration.jsonl")
    assert {label["by"] for row in rows for label in row["labels"].values()} == {"model"}
    assert {row["source"]["note"] for row in rows} == {"model-labelled"}
    shown = project.run("calibrate", "calibration.jsonl", "--checks-only").stdout
    assert "0 false accepts and 0 false rejects" in shown and "Model-labelled: 18" in shown
    assert judge.requests == []
    assert "18 model-labelled cases" in project.run("check").stdout


def test_the_workflow_runs_free_checks_first_and_keeps_each_row(project, judge):
    project.run("init")
    project.run("init", "base")
    jobs = read_document(project.folder / ".github/workflows/vetoline.yml")["jobs"]

    def run(job, *exits):
        lines = [step["run"] for step in job["steps"] if step.get("run", "").startswith("vetoline")]
        for line, code in zip(lines, exits, strict=True):
            project.run(*shlex.split(line.partition(">")[0])[1:], exits=code)

    run(jobs["checks"], 0, 0)
    assert judge.requests == [] and jobs["judges"]["needs"] == "checks"
    # The scripted judge passes everything, which the calibration must not let through.
    run(jobs["judges"], 1, 0, 0, 0)
    assert "canary-invented" in (project.folder / "results/calibrate.md").read_text()
    assert len(project.lines("results/candidate.jsonl")) == 7
    assert "The gate is open" in (project.folder / "results/gate.md").read_text()
    project.run("grade", "traffic.jsonl")
    assert "leaked-key" in project.run("gate", exits=1).stdout


def test_with_no_secrets_the_workflow_fails_and_says_what_was_not_run(project):
    job = read_document(STARTER / ".github/workflows/vetoline.yml")["jobs"]["judges"]
    first, summary = job["steps"][0], project.folder / "summary.md"
    assert "if" not in job and "HAS_KEY != 'true'" in first["if"]
    env = {"GITHUB_STEP_SUMMARY": str(summary)}
    done = subprocess.run(["/bin/sh", "-c", first["run"]], env=env, capture_output=True)
    assert done.returncode == 1 and re.match("NOT RUN: .* the gate", summary.read_text())


def test_init_overwrites_nothing(project):
    project.write("policy.json", "mine")
    assert "policy.json" in project.run("init", exits=2).stderr
    assert [path.read_text() for path in project.folder.iterdir()] == ["mine"]


@pytest.mark.parametrize("args", [["send", "traffic.jsonl"], ["tail", "reviews"]])
def test_no_broker_is_one_plain_sentence(project, args):
    project.run("init")
    done = project.run(*args, "--kafka", f"127.0.0.1:{free_port()}", exits=2)
    (line,) = done.stderr.splitlines()
    assert line.startswith("No Kafka broker answers")


def test_no_java_is_one_plain_sentence(project):
    project.env["PATH"] = str(project.folder)
    assert "needs Java" in project.run("kafka", exits=2).stderr.splitlines()[-1]
