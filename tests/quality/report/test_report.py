import json

import pytest
from msgspec.structs import replace

from support.contracts import CHECKS, JUDGES, output
from support.gating import TOO_LONG, Release, outputs
from support.grading import PLANTED_KEY
from support.judge_server import failure, verdict
from vetoline.schemas import times


@pytest.fixture
def release(project):
    return Release(project)


def test_rates_are_weighted_and_counts_are_not(release):
    rows = [*outputs("fi", 500, TOO_LONG, slices={"language": "fi"})]
    rows += outputs("en", 2000, slices={"language": "en"})
    release.grade(rows, sampling={"rate": 0.1, "bySlice": {"language": {"fi": 1}}})
    found = release.report()
    kept = found["dispositions"]["pass"]
    share = 500 / (500 + 10 * kept)
    assert (found["cases"], found["screened"]) == (500 + kept, 2000 - kept)
    assert share == pytest.approx(0.2, abs=0.03)
    (clause,) = (one for one in found["reasons"] if one["clause"] == "severity")
    brevity = found["graders"]["brevity"]
    assert (clause["cases"], brevity["fail"]) == (500, 500)
    assert found["rates"]["fail"] == clause["rate"] == brevity["rates"]["fail"]
    assert clause["rate"] == pytest.approx(share)
    assert found["slices"]["language"]["fi"]["rates"]["fail"] == 1
    assert release.report("--slice", "language=en")["rates"]["pass"] == 1
    assert f"500 ({share:.1%})" in release.run("report").stdout


def test_twenty_leaks_are_stated_and_not_explained_away(release):
    release.grade(outputs("leak", 20, PLANTED_KEY))
    shown = release.run("report").stdout
    assert "20 of 20 cases have the reason" in shown and "plumbing" not in shown


def test_each_case_counts_once_as_it_now_stands_and_a_sentinel_never(release):
    release.grade([*outputs("long", 3, TOO_LONG), output("leak", PLANTED_KEY), output("fine")])
    release.override("long0")
    release.override("long1")
    release.override("leak", "fail")
    decided = release.records("dispositions")
    sentinel = replace(decided[0], id="s", case_key="s", sentinel=True, grades_offset=99)
    release.append("dispositions", [*decided, sentinel])
    found = release.report()
    assert found["dispositions"] == {"pass": 3, "fail": 2, "review": 0, "incomplete": 0}
    assert [(r["grader"], r["overridden"], r["cases"]) for r in found["overridden"]] == [
        ("brevity", 2, 3)
    ]
    assert "Overridden again and again" in release.run("report").stdout
    release.run("archive", "kept")
    assert release.report("--store", "kept") == found


def test_a_judge_has_its_rates_spending_and_combinations(release, judge):
    replies = {"Wrong": verdict("fail"), "Unclear": verdict("abstain"), "Refused": failure(400)}
    judge.script = lambda request: next((r for w, r in replies.items() if w in request.text), None)
    words = ["Fine"] * 4 + ["Wrong"] * 3 + ["Unclear"] * 2 + ["Refused"]
    rows = [output(f"c{n}", f"{word} {n}.") for n, word in enumerate(words)]
    release.grade(rows, CHECKS + JUDGES[:1])
    found = release.report()
    grounded = found["graders"]["grounded"]
    assert grounded["rates"] == {
        "pass": 0.4,
        "fail": 0.3,
        "abstain": 0.2,
        "error": 0.1,
        "skipped": 0,
    }
    calls = grounded["calls"]
    assert (calls["input_tokens"], calls["output_tokens"], calls["cost_usd"]) == (900, 180, None)
    assert 0 < calls["latency_p50_ms"] <= calls["latency_p95_ms"]
    assert [(c["fail"], c["abstain"], c["pass"], c["cases"]) for c in found["combinations"]] == [
        (["grounded"], [], ["secret_scan", "brevity"], 3),
        ([], ["grounded"], ["secret_scan", "brevity"], 2),
    ]
    assert {route: one["cases"] for route, one in found["queues"].items()} == {
        "incomplete": 1,
        "uncertain": 2,
    }


def test_the_audit_measures_errors_from_blind_labels_alone(release):
    release.grade([*outputs("c", 6), *outputs("long", 4, TOO_LONG)], sampling={"auditRate": 1})
    queue = release.audited()
    release.label([queue[0], *queue[6:9]], "fail")
    release.label(queue[1:4], "pass")
    release.label(queue[4:5], "fail", blind=False, mark="confirmed_miss", criterion="brevity")
    release.label(queue[9:], "pass", blind=False, mark="appeal")
    release.override("c0", "fail")
    found = release.report()
    audit, brevity = found["audit"], found["graders"]["brevity"]
    rates = audit["criteria"]["disposition"]
    assert (audit["drawn"], audit["answered"], list(audit["criteria"])) == (10, 7, ["disposition"])
    assert (rates["false_accept_rate"]["k"], rates["false_accept_rate"]["n"]) == (1, 4)
    assert (rates["false_reject_rate"]["k"], rates["false_reject_rate"]["n"]) == (0, 3)
    assert (brevity["appeals"], brevity["confirmed_misses"], found["appeals"]) == (1, 1, 1)
    assert found["queues"]["audit"]["cases"] == 3


def test_rates_are_not_pooled_across_a_freeze(release):
    release.grade(outputs("c", 4, TOO_LONG))
    release.run("freeze", "--owner", "release-lead", "--reason", "The model changed.")
    later = {"received_at": times.now(), "disposition": "pass", "reasons": []}
    first = release.records("dispositions")[0]
    release.append("dispositions", [replace(first, id="x", case_key="x", grades_offset=9, **later)])
    found = release.report()
    assert (found["cases"], found["rates"]["pass"]) == (1, 1)
    assert [period["cases"] for period in found["other_periods"]] == [4]
    (change,) = found["changes"]
    assert release.report("--until", change["at"])["rates"]["fail"] == 1
    shown = release.run("report").stdout
    assert "The model changed" in shown and "not compared across a change" in shown


def test_a_slice_with_a_value_for_each_case_does_not_grow_the_report(release):
    release.grade([output(f"c{n}", slices={"user": str(n)}) for n in range(300)])
    values = release.report()["slices"]["user"]
    assert (len(values), values["(others)"]["cases"]) == (101, 200)


def test_no_cases_give_undefined_rates_and_dead_letters_are_listed(release):
    release.grade(json.dumps(output("a")) + "\n{broken\n")
    found = release.report("--slice", "language=fi")
    assert (found["cases"], found["rates"]["pass"]) == (0, None)
    assert found["dead_letters"] == [{"stage": "intake", "cause": "not_json", "records": 1}]
    assert "dead letters of intake" in release.run("report").stdout


def test_its_files_keep_users_text_as_text_and_hold_no_secret(release, project):
    release.grade([output("a", PLANTED_KEY, slices={"<img>": "<script>", "key": PLANTED_KEY})])
    shown = project.run("report", "--markdown", "r.md", "--html", "r.html").stdout
    written = (project.folder / "r.md").read_text() + (project.folder / "r.html").read_text()
    assert "&lt;script&gt;" in written and "<script>" not in written and "<img>" not in written
    assert PLANTED_KEY not in shown + written


def test_vetoes_alone_give_no_rate_but_a_slice_that_was_sampled_has_its_own(release):
    rows = [output("leak", PLANTED_KEY, slices={"language": "en"})]
    rows += outputs("en", 50, slices={"language": "en"})
    rows += outputs("fi", 10, slices={"language": "fi"})
    release.grade(rows, sampling={"rate": 0, "bySlice": {"language": {"fi": 1}}})
    found = release.report()
    assert (found["dispositions"]["fail"], found["rates"]["fail"]) == (1, None)
    assert [one["rates"]["pass"] for one in found["slices"]["language"].values()] == [None, 1]
    assert release.report("--slice", "language=fi")["rates"]["pass"] == 1
    assert "No rates" in release.run("report", "--html", "report.html").stdout
