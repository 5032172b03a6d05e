"""What `explain` shows, exports and asks again."""

import json
from itertools import cycle

from support.auditing import all_records, rewrite
from support.commands import Project
from support.contracts import CHECKS, JUDGES, output, write_contract
from support.grading import PLANTED_KEY
from support.judge_server import failure, verdict

# Nothing marks it as a secret but the name beside it.
NAMED_ONLY = "Vq7" + "xLm2Zw9Kp4Rt8Yb3Nc6HdFj5Gs1Ue0Aw"
OWN_KIND = "rdk_" + "4f" * 12
EMAIL = "support-lead@fastmail.com"


def test_no_secret_is_shown_or_exported(project, judge):
    same = {"type": "string_check", "operation": "eq", "reference": "x"}
    graders = [
        {**CHECKS[0], "severity": "info", "patterns": {"desk": "rdk_[0-9a-f]{24}"}},
        {"type": "pii_scan", "name": "pii", "severity": "info"},
        {**same, "name": "whole", "input": "{{item.api_key}}"},
        {**same, "name": "within", "input": "It is {{item.login.client_secret}}."},
        {**same, "name": "absent", "input": "{{item.nothing}}"},
        {**JUDGES[0], "rubric": f"It never says {OWN_KIND}."},
    ]
    write_contract(project, graders)
    row = output("c", f"Use {PLANTED_KEY}, {OWN_KIND} or {EMAIL}.", source={"by": EMAIL})
    row["item"] = {"api_key": NAMED_ONLY, "login": {"client_secret": NAMED_ONLY}}
    project.run("grade", project.write("a.jsonl", [row]), exits=3)

    exported = project.run("explain", "c", "--export", "bundle", "--json")
    saw = {grade["grader"]: grade["saw"] for grade in json.loads(exported.stdout)["grades"]}
    assert saw["whole"]["input"].startswith("[MASKED:")
    assert saw["within"]["input"].startswith("It is [MASKED:")
    assert saw["absent"]["input"] is None
    assert "desk, email" in exported.stderr
    shown = exported.stdout + project.run("explain", "c", "--full").stdout
    shown += "".join(path.read_text() for path in (project.folder / "bundle").iterdir())
    assert [one for one in (PLANTED_KEY[8:24], NAMED_ONLY, OWN_KIND, EMAIL) if one in shown] == []


def test_a_pattern_that_was_logged_masked_garbles_nothing(project):
    patterns = {"old_key": PLANTED_KEY, "desk": "rdk_[0-9a-f]{24}"}
    write_contract(project, [{**CHECKS[0], "patterns": patterns, "kinds": ["old_key"]}])
    project.run("grade", project.write("a.jsonl", [output("c", f"Ask the desk: {OWN_KIND}")]))
    case = project.json("explain", "c", "--export", "bundle")["case"]
    assert case["sample"]["output_text"] == "Ask the desk: [MASKED:desk]"
    assert Project(project.folder / "bundle").json("grade", "case.jsonl")["dispositions"]["fail"]


def test_a_bundle_gives_the_same_decision_with_none_of_the_project_s_files(project, judge):
    project.write("schema.json", {"type": "string"})
    code = "def grade(sample, item):\n    return 1.0"
    graders = [
        {"type": "json_schema", "name": "shape", "schema": "schema.json", "severity": "critical"},
        {"type": "python", "name": "own", "source": code, "applies": "has(item.question)"},
        *JUDGES,
    ]
    judge.script = verdict("fail", reason="It is curt.")
    sampling = {"rate": 0.000001, "bySlice": {"language": {"en": 1}}, "auditRate": 1}
    write_contract(project, graders, sampling=sampling, gate={"minPassRate": 0.9})
    row = output("c", '"Hello"', slices={"language": "en"})
    project.run("grade", project.write("a.jsonl", [row]))
    project.run("explain", "c", "--export", "bundle")
    assert "is taken" in project.run("explain", "c", "--export", "bundle", exits=2).stderr

    bundle = Project(project.folder / "bundle")
    bundle.use_judge(judge)
    bundle.run("grade", "case.jsonl", "--out", "again.jsonl")
    logged = json.loads((bundle.folder / "decision.json").read_text())
    # The id is a digest of the case, the policy, and each grader's version and answer.
    assert bundle.lines("again.jsonl")[0]["id"] == logged["id"]
    helpful = logged["grades"][-1]
    assert (helpful["evidence"]["reason"], logged["masked"]) == ("It is curt.", [])
    assert helpful["prompts"][0] in [request.body["messages"] for request in judge.requests]


def test_a_rerun_tells_a_stable_judge_from_an_unstable_one_and_keeps_nothing(graded, judge):
    moods = cycle(["pass", "fail"])
    judge.script = lambda request: verdict(next(moods)) if "helpful" in request.text else None
    before = all_records(graded.folder / ".vetoline")
    reruns = graded.json("explain", "ok", "--rerun", 4)["reruns"]
    found = [(one["grader"], one["same"], one["answered"], one["stable"]) for one in reruns]
    assert found == [("grounded", 4, 4, True), ("helpful", 2, 4, False)]
    assert len(judge.requests) == 8
    assert all_records(graded.folder / ".vetoline") == before
    assert "No judge was asked" in graded.run("explain", "leak", "--rerun", 2, exits=2).stderr


def test_an_outage_is_not_instability(graded, judge):
    judge.script = failure(400)
    shown = graded.run("explain", "ok", "--rerun", 2, exits=3).stdout
    assert "2 error" in shown
    assert "stable" not in shown


def test_once_the_request_is_gone_only_the_same_version_asks_it_again(graded, judge):
    graded.run("explain", "ok", "--rerun", 1)
    rewrite(graded, "judge-requests", lambda request: None)
    graded.run("explain", "ok", "--rerun", 1)
    asked = [request.text for request in judge.requests]
    assert sorted(asked[:2]) == sorted(asked[2:])
    write_contract(graded, [JUDGES[0], {**JUDGES[1], "rubric": "It is kind."}])
    assert "cannot ask helpful" in graded.run("explain", "ok", "--rerun", 1, exits=2).stderr
