import json
from datetime import UTC, datetime

import msgspec
import pandas as pd
import pytest

from support.contracts import CHECKS, policy
from support.gating import TOO_LONG, Release, outputs
from vetoline import api

BY = {"by": "prompt", "baseline": "v1"}


@pytest.fixture
def release(project, monkeypatch):
    monkeypatch.chdir(project.folder)
    release = Release(project)
    old = outputs("c", 8, TOO_LONG, slices={"prompt": "v1"})
    new = outputs("c", 8, slices={"prompt": "v2"})
    for rows in (old, new, old + new):
        release.grade(rows)
    return release


@pytest.mark.parametrize(
    ("call", "command"),
    [
        (lambda: api.report(slices={"prompt": "v1"}), "report --slice prompt=v1"),
        (lambda: api.failures(run=1, since="1h"), "failures --run 1 --since 1h"),
        (lambda: api.gate(each="prompt"), "gate --each prompt"),
        (lambda: api.compare(**BY), "compare --by prompt --baseline v1"),
        (lambda: api.compare(runs=(2, 1)), "compare --runs 2 1"),
        (
            lambda: api.compare("rows.jsonl", **BY),
            "compare rows.jsonl --by prompt --baseline v1",
        ),
    ],
)
def test_a_call_returns_what_its_command_prints(release, call, command):
    printed = release.run(*command.split(), "--json", exits=(0, 1)).stdout
    assert json.loads(msgspec.json.encode(call())) == json.loads(printed)


def test_a_result_is_true_only_if_its_command_would_exit_0(release):
    assert api.gate(run=2) and not api.gate(run=1)
    assert api.compare(runs=(1, 2)) and not api.compare(runs=(2, 1))
    rows = outputs("c", 8)
    assert api.compare(rows, rows, CHECKS) and not api.compare(rows, rows[:7], CHECKS)


def test_a_grade_that_cannot_read_its_outputs_shuts_the_gate(release):
    release.grade(outputs("c", 8))
    assert api.gate()
    with pytest.raises(api.UserError):
        api.grade("absent.jsonl", "graders.json", store=".vetoline")
    assert not api.gate()


def test_a_selection_that_is_wrong_is_refused(release):
    assert api.failures(since=datetime(2100, 1, 1, tzinfo=UTC)).cases == 0
    with pytest.raises(TypeError, match="'slice'"):
        api.report(slice={"prompt": "v1"})
    with pytest.raises(api.UserError, match="two versions"):
        api.compare(["a"], graders=CHECKS)


def test_a_dataframe_calibrates_as_its_file_does_and_saves_nothing(release):
    rows = [{"id": str(n), "output": TOO_LONG * (n < 3) + "x", "ok": n > 4} for n in range(9)]
    name, labels = release.project.write("labelled.jsonl", rows), {"labels.brevity": "ok"}
    found = api.calibrate(pd.DataFrame(rows), CHECKS, map=labels, fail_on=["false-accept"])
    assert sorted(one.id for one in found.disagreements) == ["3", "4"]
    assert "fail" in {check.result for check in found.checks}
    assert found.saved is None and not found
    saved = api.calibrate(name, map=labels, save=True)
    assert (saved.graders, saved.saved.criteria) == (found.graders, ["brevity"])
    assert saved


def test_graders_that_are_neither_given_nor_at_hand_are_asked_for(project, monkeypatch):
    monkeypatch.chdir(project.folder)
    with pytest.raises(api.UserError, match="Give the graders"):
        api.calibrate(["x"])


def test_a_graders_file_brings_the_policy_that_lies_beside_it(project):
    project.write("graders.json", CHECKS)
    veto = {"grader": "brevity", "when": "fail", "reason": "rambling"}
    project.write("policy.json", policy(CHECKS, vetoes=[veto]))
    [decision] = api.grade([TOO_LONG], project.folder / "graders.json")
    assert (decision.policy.id, decision.vetoed) == ("test", True)
