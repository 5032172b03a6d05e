"""Where judges take part in the pass rate, only people's labels can open the gate."""

import pytest

from support.contracts import CHECKS, JUDGES, output, write_contract
from support.gating import TOO_LONG, Release, codes, outputs
from support.judge_server import failure, verdict

GRADERS = CHECKS + JUDGES[:1]
AT_80 = {"minPassRate": 0.8}


@pytest.fixture
def release(project, judge):
    judge.script = lambda request: verdict("fail") if "Nonsense" in request.text else None
    return Release(project)


def graded(release, audit_rate=1, count=120, **fields):
    rows = outputs("c", count, **fields)
    release.grade(rows, GRADERS, gate=AT_80, sampling={"auditRate": audit_rate})
    return release.audited()


def calibrate(release, criterion="grounded", bad="Nonsense.", by="reviewer", **fields):
    rows = outputs("good", 10, labels={criterion: {"label": "pass", "by": by}}, **fields)
    rows += [
        output(f"bad{n}", f"{bad} {n}", labels={criterion: "fail"}, **fields) for n in range(20)
    ]
    release.run("calibrate", release.project.write("labelled.jsonl", rows), exits=(0, 1))


def test_it_asks_for_labels_and_opens_with_just_that_many(release):
    queue = graded(release)
    found = release.gate()
    needed = found["bounds"][0]["labels_needed"]
    assert codes(found) == ["needs_labels"]
    assert f"{needed} more labels" in found["reasons"][0]["message"]
    release.label(queue[: needed - 1])
    assert codes(release.gate()) == ["needs_labels"]
    release.label(queue[:needed])
    assert release.gate()["open"]
    graded(release)
    assert release.gate()["correction"] == "audit" and release.gate()["open"]


def test_a_lenient_judge_is_found_out(release):
    queue = graded(release)
    release.label(queue)
    release.label(queue[::4], "fail")
    found = release.gate()
    assert codes(found) == ["pass_rate"]
    assert found["bounds"][0]["graded_lower"] > 0.9 > 0.75 > found["bounds"][0]["lower"]


def test_labels_that_are_not_a_blind_random_sample_do_not_open_it(release):
    queue = graded(release, audit_rate=0.5)
    release.label(queue, blind=False)
    release.label([one for one in release.records("dispositions") if one not in queue])
    found = release.gate()
    assert (codes(found), found["bounds"][0]["confirmed"]) == (["needs_labels"], 0)


def test_answering_only_the_first_or_the_good_audits_does_not_open_it(release):
    release.label(graded(release)[:90])
    found = release.gate()
    assert codes(found) == ["needs_labels"] and "has 30, each" in found["reasons"][0]["message"]


def test_hindsight_can_refute_a_pass_but_not_restore_one(release):
    queue = graded(release, count=5)
    release.label(queue[:1], "fail")
    release.label(queue[:1], "pass", blind=False)
    release.label(queue[1:4])
    release.label(queue[1:2], "fail", blind=False, mark="confirmed_miss")
    release.label(queue[2:3], "fail", by="second-reviewer")
    release.label(queue[4:], criterion="grounded")
    (bound,) = release.gate()["bounds"]
    assert (bound["confirmed"], bound["refuted"]) == (2, 3)


def test_a_judge_that_only_informs_needs_no_labels(release):
    graders = [*CHECKS, JUDGES[0] | {"severity": "info"}]
    release.grade(outputs("c", 30), graders, requiredGraders=[], gate=AT_80)
    assert release.gate()["open"]


def test_two_passes_among_fifty_failed_calls_leave_it_shut(release, judge):
    judge.script = lambda request: None if "Fine" in request.text else failure(400)
    release.grade([*outputs("c", 48), output("a", "Fine."), output("b", "Fine!")], GRADERS)
    (reason,) = release.gate()["reasons"]
    assert reason["code"] == "incomplete_rate" and "48 incomplete of 50" in reason["message"]


@pytest.mark.parametrize("criterion", ["grounded", "disposition"])
def test_a_current_calibration_stands_in_and_is_marked(release, criterion):
    graded(release, audit_rate=0, count=40)
    calibrate(release, criterion)
    found = release.gate()
    assert found["open"] and found["correction"] == "calibration"
    assert found["bounds"][0]["lower"] < found["bounds"][0]["graded_lower"]
    assert "indicative" in release.run("gate").stdout


def test_a_calibration_that_is_stale_or_shows_nothing_does_not(release):
    def why_shut():
        (reason,) = release.gate()["reasons"]
        assert reason["code"] == "needs_labels"
        return reason["message"]

    graded(release, count=40)
    assert "no saved calibration" in why_shut()
    calibrate(release, bad="Plausible.")
    assert "accepts under half of the bad cases" in why_shut()
    calibrate(release, bad=f"Nonsense. {TOO_LONG}")
    assert "no bad output caught by a judge" in why_shut()
    calibrate(release, by="model")
    assert "model-labelled" in why_shut()
    calibrate(release)
    release.project.write("labelled.jsonl", [])
    assert "labelled.jsonl has changed" in why_shut()
    calibrate(release)
    reworded = [*CHECKS, JUDGES[0] | {"rubric": "Anything goes."}]
    release.grade(outputs("c", 40), reworded, gate=AT_80)
    assert "changed since it was calibrated" in why_shut()


def test_a_calibration_says_nothing_of_slices_that_it_lacks(release):
    write_contract(release.project, GRADERS)
    calibrate(release, slices={"language": "en"})
    graded(release, count=40, slices={"language": "fi", "prompt": "v8"})
    assert codes(release.gate("--slice", "language=fi")) == ["needs_labels"]
    assert not release.gate("--each", "language")["open"]
    graded(release, count=40, slices={"language": "en", "prompt": "v8"})
    assert release.gate("--slice", "prompt=v8", "--each", "language")["open"]


def test_a_judge_with_slices_stands_in_only_if_calibrated_on_each(release):
    graders = [*CHECKS, {**JUDGES[0], "slices": {"language": ["en", "fi"]}}]
    write_contract(release.project, graders)
    calibrate(release, slices={"language": "en"})
    release.grade(outputs("c", 40, slices={"language": "fi"}), graders, gate=AT_80)
    assert "not calibrated on language=fi" in release.gate()["reasons"][0]["message"]


def test_a_calibration_does_not_overrule_the_audit(release):
    queue = graded(release, count=40)
    calibrate(release)
    assert release.gate()["open"]
    release.label(queue[:5], "fail")
    assert codes(release.gate()) == ["pass_rate"]


@pytest.mark.parametrize("criterion", ["grounded", "disposition"])
def test_bad_cases_that_checks_catch_do_not_vouch_for_a_judge(release, criterion):
    graded(release, audit_rate=0, count=40)
    texts = [f"Nonsense {n}. {TOO_LONG}" for n in range(200)] + ["Nonsense.", "Nonsense!", "Fine."]
    rows = [output(f"bad{n}", text, labels={criterion: "fail"}) for n, text in enumerate(texts)]
    release.run("calibrate", release.project.write("labelled.jsonl", rows))
    assert not release.gate()["open"]


def test_people_overrule_a_strict_judge_but_not_a_check(release):
    def labelled(text):
        rows = [*outputs("c", 40), *(output(f"odd{n}", f"{text} {n}") for n in range(20))]
        release.grade(rows, GRADERS, gate=AT_80, sampling={"auditRate": 1})
        release.label(release.audited())
        return release.gate()

    found = labelled("Nonsense")
    assert found["open"] and found["cases"]["fail"] == 20
    found = labelled(TOO_LONG)
    assert (codes(found), found["bounds"][0]["refuted"]) == (["pass_rate"], 20)


def test_labels_on_copies_are_one_label(release):
    release.label(graded(release, count=60, text="The same."))
    found = release.gate()
    assert (codes(found), found["bounds"][0]["confirmed"]) == (["needs_labels"], 1)


def test_a_judge_that_can_veto_and_sees_a_sample_needs_a_bound(release):
    graders, sampling = [*CHECKS, JUDGES[0] | {"severity": "critical"}], {"rate": 0.05}
    release.grade(outputs("c", 1000), graders, sampling=sampling)
    (reason,) = release.gate()["reasons"]
    assert reason["code"] == "sampled_veto" and reason["message"].startswith("grounded can veto")
    write_contract(release.project, graders, sampling=sampling, gate={"maxVetoRate": 0.01})
    assert codes(release.gate()) == ["veto_rate"]
    write_contract(release.project, graders, sampling=sampling, gate={"maxVetoRate": 0.2})
    assert release.gate()["open"]
