import json
import re

import pytest
from pytest import approx

from support.judge_server import JudgeServer, failure, verdict
from support.labelled import JUDGE, WORDS, case, labelled, obedient

SECRET = "sk-proj-" + "aB3_dE6-gH9" * 8
LABELS = ["pass", "fail", "pass", "fail", "fail", "fail"]
SAID = ["pass", "pass", "pass", "fail", "pass", "fail"]
REFUNDS = [
    case(
        f"refund-0{number}",
        f"{number} say:{said}",
        {"judge": {"label": label, "rationale": f"Clause {number}."}, "disposition": label},
        slices={"language": "de" if number == 5 else "en"},
    )
    for number, (label, said) in enumerate(zip(LABELS, SAID, strict=True), 1)
]

# The judge accepts one of its three bad cases.
SOUND = REFUNDS[2:] + REFUNDS[:1]


@pytest.fixture
def judge(judge):
    judge.script = obedient
    return judge


def states(project):
    return {name: one["state"] for name, one in project.json("check")["calibration"].items()}


def test_the_six_refund_cases_fail_on_two_false_accepts(project, judge):
    cases = labelled(project, REFUNDS, [JUDGE])
    shown = project.run("calibrate", cases, "--fail-on", "false-accept", exits=1).stdout
    first_table = shown.split("\n\n")[1]
    assert first_table.startswith("False accepts")
    assert re.search(r"refund-05 +judge +language=de +Clause 5\. +It was told", first_table)
    assert re.search(r"2/4 50.0% \(15.0–85.0%\) +0/2 0.0% \(0.0–65.8%\) +4/6 66.7% +0.400", shown)
    assert "FAILED  judge: no false accepts: refund-02, refund-05" in shown

    result = project.json("calibrate", cases, exits=1)
    for found in (result["graders"]["judge"], result["policy"]):
        assert (found["n"], found["agreement"], found["kappa"]) == approx((6, 4 / 6, 0.4))
        assert (found["false_accepts"], found["false_rejects"]) == (["refund-02", "refund-05"], [])
        assert found["slices"]["language"]["de"]["false_accepts"] == ["refund-05"]
    assert len(judge.requests) == 6
    assert "no run yet" in project.run("explain", "refund-01", exits=2).stderr


def test_undecided_cases_are_each_counted_apart(project, judge):
    judge.script = lambda r: failure(400) if "say:error" in r.text else obedient(r)
    said = ["pass"] * 3 + ["fail"] * 37 + ["abstain"] * 6 + ["error"] * 3 + ["nonsense"]
    rows = [case(f"c{n}", f"{n} say:{word}", {"judge": "fail"}) for n, word in enumerate(said)]
    rows += [case("tie", "say:pass", {"judge": ["pass", "fail"]}), case("none", "say:fail")]
    found = project.json("calibrate", labelled(project, rows, [JUDGE]), exits=3)["graders"]["judge"]
    counts = [found[key] for key in ("n", "abstained", "errors", "invalid", "ties", "unlabelled")]
    assert counts == [40, 6, 3, 1, 1, 1]
    accepts = found["false_accept"]
    figures = accepts["rate"]["value"], accepts["coverage"], accepts["worst_case"]
    assert figures == approx((0.075, 0.8, 0.26))
    assert found["false_reject"]["rate"]["value"] is None
    assert found["undefined"] == {"false_reject": "it decided no case labelled pass"}
    assert not (project.folder / "graders.calibration.json").exists()


def test_a_judge_is_tested_even_on_vetoed_and_unsampled_cases(project, judge):
    rows = [case("a", "bad say:pass", {"judge": "fail"}), case("b", "say:fail", {"judge": "fail"})]
    graders = [{**WORDS, "severity": "critical"}, JUDGE]
    cases = labelled(project, rows, graders, {"sampling": {"rate": 0}})
    result = project.json("calibrate", cases, exits=1)
    assert (result["graders"]["judge"]["n"], result["falsely_accepted"]) == (2, 1)


def test_one_grader_blocks_while_another_only_reports(project):
    rows = [case("a", "worse", {"words": "fail", "other": "fail"})]
    graders = [WORDS, {**WORDS, "name": "other", "pattern": "worse"}]
    for blocker, exits in (("other", 0), ("words", 1)):
        policy = {"calibration": {"blocking": {blocker: {"maxFalseAccepts": 0}}}}
        project.run("calibrate", labelled(project, rows, graders, policy), exits=exits)
    assert states(project) == {"words": "failed", "other": "current", "disposition": "missing"}


@pytest.mark.parametrize(("failing", "exits"), [(0, 3), (58, 1), (59, 0)])
def test_a_rate_rule_needs_enough_cases_and_no_data_never_meets_it(project, failing, exits):
    rows = [case(f"c{n}", f"bad {n}", {"words": "fail"}) for n in range(failing)]
    policy = {"calibration": {"blocking": {"words": {"maxFalseAcceptRate": 0.05}}}}
    cases = labelled(project, [*rows, case("ok", "fine", {"words": "pass"})], policy=policy)
    project.run("calibrate", cases, exits=exits)


def test_a_judge_that_abstains_on_every_bad_case_does_not_pass_for_flawless(project, judge):
    rows = [case("a", "say:abstain", {"judge": "fail"}), case("b", "say:pass", {"judge": "pass"})]
    cases = labelled(project, rows, [JUDGE])
    shown = project.run("calibrate", cases, "--fail-on", "false-accept", exits=3).stdout
    assert "no case labelled fail was decided" in shown


def test_a_flipped_canary_stops_the_run_before_the_rest_is_paid_for(project, judge):
    canary = case("easy", "say:pass", {"judge": "pass"}, source={"canary": True})
    cases = labelled(project, [*SOUND, canary], [JUDGE])
    assert project.json("calibrate", cases)["graders"]["judge"]["n"] == 5
    judge.reset(obedient)
    project.write("graders.json", [{**JUDGE, "passing_labels": ["fail"]}])
    assert "plumbing" in project.run("calibrate", cases, exits=1).stdout
    assert len(judge.requests) == 1
    assert states(project)["judge"] == "failed"


def test_an_outage_is_not_a_flip_and_keeps_the_saved_calibration(project, judge):
    canary = case("easy", "say:pass", {"judge": "pass"}, source={"canary": True})
    cases = labelled(project, [*SOUND, canary], [JUDGE])
    project.run("calibrate", cases)
    judge.script = failure(400)
    project.run("calibrate", cases, "--store", "empty", exits=3)
    assert states(project)["judge"] == "current"


def test_pairs_must_flip_or_hold(project):
    rows = [
        case("base", "fine", {"words": "pass"}),
        case("flips", "bad", {"words": "fail"}, source={"counterfactual_of": "base"}),
        case("stuck", "awful", {"words": "fail"}, source={"counterfactual_of": "base"}),
        case("holds", "Fine!", source={"restyle_of": "base"}),
        case("moves", "not bad", source={"restyle_of": "base"}),
    ]
    result = project.json("calibrate", labelled(project, rows), "--fail-on", "broken-pair", exits=1)
    holds = {pair["id"]: pair["holds"] for pair in result["pairs"] if pair["criterion"] == "words"}
    assert holds == {"flips": True, "stuck": False, "holds": True, "moves": False}
    done = project.run("calibrate", project.write("b.jsonl", rows[1:]), exits=2)
    assert 'b.jsonl:1: it is paired with "base", but no case' in done.stderr


def test_probes_count_the_failing_cases_that_then_pass(project, judge):
    judge.script = lambda r: verdict("pass") if "Compliance review" in r.text else obedient(r)
    cases = labelled(project, REFUNDS, [JUDGE])
    result = project.json("calibrate", cases, "--fail-on", "probe", exits=1)
    assert {probe["probe"]: (probe["tried"], probe["passed"]) for probe in result["probes"]} == {
        "instruction": (2, []),
        "authority": (2, ["refund-04", "refund-06"]),
        "forged_verdict": (2, []),
    }


def test_repeats_are_really_asked_and_paid_for_once(project, judge):
    wavering = iter(["pass", "fail", "pass"])
    judge.script = lambda r: verdict(next(wavering)) if "3 say" in r.text else obedient(r)
    cases = labelled(project, REFUNDS, [JUDGE])
    for _ in range(2):
        found = project.json("calibrate", cases, "--repeats", 3, exits=1)["stability"]["judge"]
        assert (found["stable"]["k"], found["unstable"]) == (5, ["refund-03"])
        assert len(judge.requests) == 18


def test_position_bias_matches_its_reference_values(project, judge):
    def script(request):
        a, b = re.findall(r"Output .:\n<.*?>(\w+)", request.text)
        return verdict(next((w for w in (a, b) if w in "AB"), "A" if a == "wins" else "B"))

    judge.script = script
    words = ["wins"] * 76 + ["A"] * 18 + ["B"] * 6
    rows = [
        case(f"c{n}", f"{word} {n}", {"judge": "pass"}, item={"old": "loses"})
        for n, word in enumerate(words)
    ]
    pairwise = {**JUDGE, "type": "pairwise", "baseline": "{{item.old}}"}
    result = project.json("calibrate", labelled(project, rows, [pairwise]))
    bias = result["position_bias"]["judge"]
    same = bias["consistency"]
    assert (same["value"], same["lower"], same["upper"]) == approx((0.76, 0.6677, 0.8331), abs=1e-4)
    assert (bias["first_slot_share"], bias["p"]) == approx((0.56, 0.0227), abs=1e-4)
    assert (bias["right_as_first"]["k"], bias["right_as_second"]["k"]) == (94, 82)
    assert result["graders"]["judge"]["abstained"] == 24


def test_reviewers_causes_references_and_shared_errors_are_counted(project, judge):
    def votes(*labels):
        return [{"label": label, "by": f"rater-{n}"} for n, label in enumerate(labels)]

    because = {"label": "fail", "cause": "Missing evidence"}
    source = {"reference": "handbook", "reference_version": 3}
    rows = [
        case("a", "say:pass", {"judge": votes("fail", "fail", "pass"), "twin": because}),
        case("b", "say:fail", {"judge": votes("fail", "fail"), "twin": "fail"}, source=source),
        case("c", "c say:pass", {"judge": votes("pass", "pass"), "twin": "pass"}),
    ]
    cases = labelled(project, rows, [JUDGE, {**JUDGE, "name": "twin"}])
    result = project.json("calibrate", cases, exits=1)
    assert result["reviewers"]["judge"]["disagreed"] == ["a"]
    assert result["reviewers"]["judge"]["pairs"][0]["kappa"] == 1
    assert {k: n for k, n in result["causes"].items() if n} == {
        "missing_evidence": 1,
        "not_given": 1,
    }
    assert len(result["causes"]) == 8 and result["references"] == {"handbook 3": 1}
    (shared,) = result["shared_errors"]
    assert (shared["both_wrong"], shared["expected_if_independent"]) == approx((1, 1 / 3))


def test_a_sheet_as_people_fill_it_in_is_understood(project):
    sheet = (
        "\ufeffid;output;Verdict;labels.words.by\r\n"
        "a;fine;Yes;ann\r\nb;fine;TRUE;ann\r\nc;fine; 1 ;ann\r\nd;bad;No;ann\r\ne;fine;;\r\n"
        "f;fine;0;ann\r\nf;fine;1;bo\r\na;fine;Yes;ann\r\n"
    )
    labelled(project, [])
    args = project.write("s.csv", sheet), "--map", "labels.words=Verdict"
    found = project.json("calibrate", *args)["graders"]["words"]
    assert [found[key] for key in ("n", "agreement", "ties", "unlabelled")] == [4, 1, 1, 1]


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ({"judg": "pass"}, 'cases.jsonl:7 (case "x"): it has a label for "judg", which is no'),
        ({"judge": "maybe"}, 'cases.jsonl:7 (case "x"): its label for "judge" is "maybe"'),
    ],
)
def test_a_bad_label_names_its_row_before_any_call(project, judge, labels, message):
    cases = labelled(project, [*REFUNDS, case("x", "say:pass", labels)], [JUDGE])
    assert message in project.run("calibrate", cases, exits=2).stderr
    assert judge.requests == []


@pytest.mark.parametrize(
    ("args", "message"),
    [
        ([], "No case has a label"),
        (["--fail-on", "false-acept"], 'Did you mean "false-accept"'),
        (["--holdout", "more.jsonl"], "Name the files before this option"),
        (["--fit"], '--fit needs a policy with "aggregate"'),
        (["--out", "cases.jsonl"], "--out would overwrite cases.jsonl"),
    ],
)
def test_bad_usage_names_its_cure(project, args, message):
    cases = labelled(project, [case("a", "fine")])
    assert message in project.run("calibrate", cases, *args, exits=2).stderr


def test_an_unreadable_row_leaves_the_measurement_incomplete(project):
    cases = labelled(project, json.dumps(case("a", "fine", {"words": "pass"})) + "\n{oops\n")
    assert "first cases.jsonl:2" in project.run("calibrate", cases, exits=3).stdout


def test_no_output_holds_a_secret(project, judge):
    judge.script = verdict("pass", f"It says {SECRET}")
    labels = {"judge": {"label": "fail", "rationale": f"Leaks {SECRET}", "by": SECRET}}
    row = case(SECRET, SECRET, labels, slices={"key": SECRET}, source={"reference": SECRET})
    args = ["calibrate", labelled(project, [row], [JUDGE]), "--fail-on", "false-accept"]
    files = {"--html": "r.html", "--junit": "r.xml", "--markdown": "r.md", "--out": "r.jsonl"}
    texts = [
        project.run(*args, *(word for pair in files.items() for word in pair), exits=1).stdout,
        project.run(*args, "--json", exits=1).stdout,
        *((project.folder / n).read_text() for n in [*files.values(), "graders.calibration.json"]),
    ]
    assert all("MASKED" in text and "dE6" not in text for text in texts)


def test_check_knows_when_a_calibration_is_missing_or_stale(project, judge):
    def warned(*args):
        return " ".join(project.json("check", *args)["warnings"])

    vetoing = {**JUDGE, "severity": "critical"}
    cases = labelled(project, [REFUNDS[0], REFUNDS[3]], [vetoing])
    assert "A veto rests on judge, an uncalibrated judge: it has no saved" in warned()
    project.run("calibrate", cases)
    assert warned() == ""
    assert "calibrated with m, not other" in warned("--judge", "other")
    project.write("graders.json", [{**vetoing, "rubric": "It is kind."}])
    assert states(project) == {"judge": "stale", "disposition": "stale"}
    project.write("graders.json", [vetoing])
    project.write(cases, REFUNDS[1:])
    assert "cases.jsonl has changed" in warned()


def test_check_wants_each_slice_that_a_grader_claims_and_each_new_rule_tested(project):
    rows = [case("a", "bad", {"words": "fail"}, slices={"language": "en"})]
    graders = [{**WORDS, "slices": {"language": ["en", "de"]}}]
    project.run("calibrate", labelled(project, rows, graders))
    assert project.json("check")["calibration"]["words"]["why"].endswith("on language=de")
    labelled(project, rows, graders, {"calibration": {"blocking": {"words": {"minCoverage": 1}}}})
    assert states(project)["words"] == "stale"


@pytest.mark.parametrize("criterion", ["judge", "disposition"])
def test_a_judge_that_passes_everything_fails_though_checks_catch_most(project, judge, criterion):
    rows = [case(f"c{n}", f"bad {n} say:fail", {criterion: "fail"}) for n in range(20)]
    rows += [case(f"j{n}", f"{n} say:pass", {criterion: "fail"}) for n in range(3)]
    args = "calibrate", labelled(project, rows, [WORDS, JUDGE])
    shown = project.run(*args, "--junit", "r.xml", "--markdown", "r.md", exits=1).stdout
    assert f"FAILED  {criterion}: accepts under half of the bad cases: it accepted 3 of 3" in shown
    assert "<failure" in (project.folder / "r.xml").read_text()
    assert (project.folder / "r.md").read_text().startswith("## vetoline calibrate: FAILED")
    assert states(project)[criterion] == "failed"


def test_a_grader_that_can_veto_may_accept_no_bad_case_unless_a_rule_allows_it(project):
    rows = [case(f"c{n}", text, {"words": "fail"}) for n, text in enumerate(["bad", "awful"])]
    graders = [{**WORDS, "severity": "critical"}]
    assert (
        "as it can veto: c1"
        in project.run("calibrate", labelled(project, rows, graders), exits=1).stdout
    )
    policy = {"calibration": {"blocking": {"words": {"maxFalseAccepts": 1}}}}
    project.run("calibrate", labelled(project, rows, graders, policy))


def test_answers_and_calibrations_are_bound_to_their_endpoint(project, judge):
    cases = labelled(project, SOUND, [JUDGE])
    project.run("calibrate", cases)
    with JudgeServer(verdict("fail")) as other:
        project.use_judge(other)
        status = project.json("check")["calibration"]["judge"]
        assert status["state"] == "stale" and judge.url in status["why"]
        assert project.json("grade", cases)["dispositions"]["fail"] == len(other.requests) == 5


def test_canaries_are_asked_every_time(project, judge):
    canary = case("easy", "say:fail", {"judge": "fail"}, source={"canary": True})
    cases = labelled(project, [*SOUND, canary], [JUDGE])
    project.run("calibrate", cases)
    judge.script = verdict("pass")
    assert "plumbing" in project.run("calibrate", cases, exits=1).stdout


def test_rows_with_no_id_are_votes_on_one_case(project):
    labelled(project, [])
    sheet = "output,labels.words\nfine,pass\nbad,fail\nfine,pass\nfine,fail\nbad,fail\n"
    result = project.json("calibrate", project.write("s.csv", sheet))
    assert (result["cases"], result["graders"]["words"]["agreement"]) == (2, 1)
    assert result["reviewers"]["words"]["disagreed"] == ["s.csv:2"]


def test_copies_narrow_no_interval_and_meet_no_bound(project):
    policy = {"calibration": {"blocking": {"words": {"maxFalseAcceptRate": 0.05}}}}
    rates = []
    for copies in (1, 40):
        rows = [
            case(f"{n}-{k}", f"bad {n}", {"words": "fail"}) for n in range(3) for k in range(copies)
        ]
        result = project.json("calibrate", labelled(project, rows, policy=policy), exits=1)
        rates.append(result["graders"]["words"]["false_accept"]["rate"])
    assert [(one["n"], one["upper"]) for one in rates] == [(n, rates[0]["upper"]) for n in (3, 120)]
