import json

from pytest import approx

from support.labelled import JUDGE, WORDS, case, labelled


def test_a_holdout_is_reported_apart_and_never_case_by_case(project):
    rows = [case(f"case-{n:03}", "fine", {"words": "fail"}) for n in range(100)]
    args = ["calibrate", labelled(project, rows), "--holdout", "--out", "rows.jsonl"]
    done = project.run(*args, "--html", "r.html", "--json", "--fail-on", "false-accept", exits=1)
    result = json.loads(done.stdout)
    shown = result["graders"]["words"]["false_accepts"]
    held = result["holdout"]["graders"]["words"]
    assert 15 < held["n"] == 100 - len(shown) < 45 and held["false_accepts"] is None
    written = "".join((project.folder / name).read_text() for name in ("rows.jsonl", "r.html"))
    assert [row["id"] for row in rows if row["id"] in done.stdout + written] == shown

    more = [case(f"new-{n}", "fine", {"words": "fail"}) for n in range(50)]
    project.write("cases.jsonl", [*more, *reversed(rows)])
    again = project.json(*args)["graders"]["words"]["false_accepts"]
    assert sorted(name for name in again if name.startswith("case-")) == shown


def test_each_version_scored_on_a_holdout_is_a_look(project):
    rows = [case(f"c{n}", "fine", {"words": "pass"}) for n in range(20)]
    looks = []
    for pattern in ("bad", "bad", "worse"):
        cases = labelled(project, rows, [{**WORDS, "pattern": pattern}])
        looks.append(project.json("calibrate", cases, "--holdout", 0.5)["holdout"]["looks"])
    assert looks == [1, 1, 2]


def test_scores_are_ranked_and_a_threshold_is_proposed(project, judge):
    judge.script = lambda r: {"reason": "", "score": int(r.text.split("score:")[1][:3]) / 1000}
    rows = [
        case(f"c{n}", f"score:{n:03}", {"judge": {"label": n >= 150, "score": n // 50}})
        for n in range(200)
    ]
    scorer = {**JUDGE, "type": "score_model", "pass_threshold": 0.05}
    result = project.json("calibrate", labelled(project, rows, [scorer]), "--holdout")
    ranks, proposed = result["graders"]["judge"]["ranks"], result["thresholds"]["judge"]
    assert ranks["auc"] == 1 and 0.8 < ranks["kendall_tau_b"] < ranks["spearman"] < 1
    assert proposed["pass_threshold"] == approx(0.148, abs=0.005)
    assert proposed["false_accept_bound"] <= 0.05
    assert proposed["holdout_false_reject"]["k"] == 0


def test_a_fitted_table_is_written_and_then_decides(project):
    def rows(name, output, label, count):
        return [case(f"{name}{n}", output, {"disposition": label}) for n in range(count)]

    graders = [WORDS, {**WORDS, "name": "tone", "pattern": "curt"}]
    aggregate = {"criteria": ["words", "tone"]}
    data = [*rows("a", "fine", "pass", 200), *rows("b", "curt", "pass", 200)]
    data += [*rows("c", "bad", "fail", 70), *rows("d", "bad curt", "fail", 10)]
    cases = labelled(project, data, graders, {"aggregate": aggregate})
    result = project.json("calibrate", cases, "--fit")
    assert result["holdout"]["policy"]["false_reject"]["rate"]["k"] == 0

    labelled(project, data, graders, {"aggregate": {**aggregate, "table": "policy.table.json"}})
    assert project.json("check")["calibration"]["disposition"]["state"] == "current"
    decided = project.json("grade", cases)["dispositions"]
    assert decided == {"pass": 400, "fail": 70, "review": 10, "incomplete": 0}
