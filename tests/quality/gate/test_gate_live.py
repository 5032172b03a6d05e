"""The gate and the report on a real broker, where cases can be on their way."""

import json

from support.commands import wait_until
from support.contracts import CHECKS, JUDGES, output, write_contract
from support.gating import Release, codes, half_answered_batch, outputs
from support.grading import PLANTED_KEY
from support.judge_server import HANG
from vetoline.schemas import times

ROLES = ("--role", "intake", "--role", "checks", "--role", "judges", "--role", "resolver")
# Its verdict does not count, so no label is needed; but a case waits for it.
INFORMER = JUDGES[0] | {"severity": "info"}
REDACTED = {
    "call_type": "completion",
    "status": "success",
    "messages": [],
    "response": "redacted-by-litellm",
}


def test_what_is_not_yet_decided_counts_against_the_gate(project, topics, judge):
    release = Release(project)
    judge.script = lambda request: HANG if "slow" in request.text else None
    policy = {"requiredGraders": ["brevity"], "gate": {"minPassRate": 0.8}}
    write_contract(project, [*CHECKS, INFORMER], **policy)
    worker = project.serve(*ROLES)
    assert codes(release.gate()) == ["no_data"]

    rows = project.write("a.jsonl", outputs("c", 30))
    release.run("send", rows)
    release.run("send", rows)
    topics.wait_for("cases", 60)
    topics.wait_for_decisions(30)
    wait_until(lambda: release.gate()["open"])
    assert release.gate()["cases"]["pass"] == 30

    before = times.now()
    release.run("send", project.write("b.jsonl", outputs("slow", 10)))
    topics.wait_for("cases", 70)
    wait_until(lambda: not release.gate()["not_taken_in"])
    found = release.gate()
    assert (codes(found), found["cases"]["pending"]) == (["pending", "pass_rate"], 10)
    assert release.gate("--until", before)["open"]

    worker.kill()
    release.run("send", project.write("c.jsonl", outputs("unread", 7, slices={"prompt": "v8"})))
    found = release.gate("--slice", "prompt=v8")
    assert (codes(found), found["not_taken_in"]) == (["no_data", "pending"], 7)
    report = release.report()
    assert (report["cases"], report["open_cases"]["cases"], report["lag"]["intake"]) == (30, 10, 7)

    release.run("archive", "kept")
    archived = release.gate("--store", "kept")
    assert (codes(archived), archived["cases"]["pending"]) == (["pending", "pass_rate"], 10)


def test_a_repeat_a_dead_letter_and_a_new_policy_hide_nothing(project, topics):
    release = Release(project)
    write_contract(project, CHECKS)
    worker = project.serve(*ROLES)
    for prompt in ("v7", "v8"):
        slices = {"prompt": prompt}
        rows = [output("leak", PLANTED_KEY, slices=slices), output(prompt, slices=slices)]
        release.run("send", project.write("a.jsonl", rows))
    topics.put("overrides", [b"{}"])
    topics.wait_for("dead-letters", 1)
    topics.wait_for("dispositions", 4)
    wait_until(lambda: not release.gate()["not_taken_in"])
    assert codes(release.gate("--slice", "prompt=v8")) == ["vetoes"]
    for leak in topics.records("dispositions"):
        if leak.vetoed:
            release.override(leak.case_key)
    assert release.gate()["open"]
    topics.put("outputs", [b"{broken"])
    topics.wait_for("dead-letters", 2)
    assert codes(release.gate()) == ["unreadable"]

    write_contract(project, [CHECKS[0], CHECKS[1] | {"max": 300}])
    assert codes(release.gate())[0] == "policy_changed"
    assert worker.stop() == 0
    project.serve(*ROLES)
    assert codes(release.gate()) == ["no_data"]
    release.run(
        "send", project.write("a.jsonl", [output("new"), output("v7", slices={"prompt": "v7"})])
    )
    topics.wait_for("dispositions", 8)
    wait_until(lambda: release.gate()["open"])
    report = release.report()
    assert (report["cases"], [one["cases"] for one in report["other_periods"]]) == (2, [3])
    assert [change["what"] for change in report["changes"]] == ["test: brevity changed"]


def test_unseen_outputs_count_once_and_an_unknown_criterion_is_a_dead_letter(project, topics):
    release = Release(project)
    write_contract(project, CHECKS)
    project.serve(*ROLES)
    for _ in range(2):
        release.run("send", *half_answered_batch(project, 3))
    key = topics.wait_for_decisions(3)["r0"].case_key
    topics.put("outputs", [json.dumps(REDACTED).encode()])
    label = {"case_key": key, "criterion": "secret-scan", "label": "fail", "by": "security"}
    topics.put("overrides", [json.dumps(label).encode()])
    topics.wait_for("dead-letters", 1)
    (letter,) = topics.records("dead-letters")
    assert letter.cause == "bad_label" and 'Did you mean "secret_scan"' in letter.message
    wait_until(lambda: not release.gate()["not_taken_in"])
    found = release.gate()
    assert (codes(found), found["skipped"]) == (["unreadable"], {"redacted": 1, "unanswered": 3})
