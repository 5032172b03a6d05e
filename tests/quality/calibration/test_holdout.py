import json

from pytest import approx

from support.labelled import JUDGE, WORDS, case, labelled


def test_a_holdout_is_reported_apart_and_never_case_by_case(project):
    rows = [case(f"case-{n:03}", f"fine {n}", {"words": "fail"}) for n in range(100)]
    args = ["calibrate", labelled(project, rows), "--holdout", "--out", "rows.jsonl"]
    done = project.run(*args, "--html", "r.html", "--json", "--fail-on", "false-accept", exits=1)
    result = json.loads(done.stdout)
    shown = result["graders"]["words"]["false_accepts"]
    held = result["holdout"]["graders"]["words"]
    assert 15 < held["n"] == 100 - len(shown) < 45 and held["false_accepts"] is None
    written = "".join((project.folder / name).read_text() for name in ("rows.jsonl", "r.html"))
    assert [row["id"] for row in rows if row["id"] in done.stdout + written] == shown

    more = [case(f"new-{n}", f"new {n}", {"words": "fail"}) for n in range(50)]
    project.write("cases.jsonl", [*more, *reversed(rows)])
    again = project.json(*args)["graders"]["words"]["false_accepts"]
    assert sorted(name for name in again if name.startswith("case-")) == shown


def test_each_version_scored_on_a_holdout_is_a_look(project):
    rows = [case(f"c{n}", f"fine {n}", {"words": "pass"}) for n in range(20)]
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
    result = project.json("calibrate", labelled(project, rows, [scorer]), "--holdout", exits=1)
    ranks, proposed = result["graders"]["judge"]["ranks"], result["thresholds"]["judge"]
    assert ranks["auc"] == 1 and 0.8 < ranks["kendall_tau_b"] < ranks["spearman"] < 1
    assert proposed["pass_threshold"] == approx(0.148, abs=0.005)
    assert proposed["false_accept_bound"] <= 0.05
    assert proposed["holdout_false_reject"]["k"] == 0


def test_a_fitted_table_is_written_and_then_decides(project):
    def rows(name, output, label, count):
        return [case(f"{name}{n}", f"{output} {n}", {"disposition": label}) for n in range(count)]

    graders = [WORDS, {**WORDS, "name": "tone", "pattern": "curt"}]
    aggregate = {"criteria": ["words", "tone"]}
    data = [*rows("a", "fine", "pass", 200), *rows("b", "curt", "pass", 200)]
    data += [*rows("c", "bad", "fail", 70), *rows("d", "bad curt", "fail", 10)]
    cases = labelled(project, data, graders, {"aggregate": aggregate})
    project.run("calibrate", cases, "--fit", "--no-save")
    assert not [*project.folder.glob("*.table.json"), *project.folder.glob("*.calibration.json")]
    wrong = project.write("wrong.jsonl", rows("e", "fine too", "fail", 1))
    project.run("calibrate", cases, wrong, "--fit", "--fail-on", "false-accept", exits=1)
    assert not (project.folder / "policy.table.json").exists()
    result = project.json("calibrate", cases, "--fit")
    assert result["holdout"]["policy"]["false_reject"]["rate"]["k"] == 0

    labelled(project, data, graders, {"aggregate": {**aggregate, "table": "policy.table.json"}})
    assert project.json("check")["calibration"]["disposition"]["state"] == "current"
    decided = project.json("grade", cases)["dispositions"]
    assert decided == {"pass": 400, "fail": 70, "review": 10, "incomplete": 0}


def test_the_holdout_follows_content_and_copies_fall_on_one_side(project):
    def shown(rows):
        found = project.json("calibrate", labelled(project, rows), "--holdout")
        return found["graders"]["words"]["slices"]["text"].keys(), found["holdout"]

    rows = [case(None, f"fine {n}", {"words": "pass"}, slices={"text": n}) for n in range(60)]
    before, held = shown(rows)
    after, again = shown([case(None, "new", slices={"text": "new"}), *rows])
    assert before == after and 5 < held["cases"] < 30
    copies = [{**row, "id": f"{n}-{k}"} for n, row in enumerate(rows) for k in range(3)]
    after, again = shown(copies)
    assert before == after and again["cases"] == 3 * held["cases"]
