import json
import random

import pytest

from support.contracts import CHECKS, JUDGES, write_contract
from support.gating import TOO_LONG, Release
from support.grading import PLANTED_KEY
from support.judge_server import failure
from vetoline import api
from vetoline.schemas.errors import UserError

BY = ("--by", "prompt", "--baseline", "v1")
FAILED_CALL = {"call_type": "completion", "status": "failure", "error_str": "Too long."}


def rows(prompt, count, failing=(), *, apart=False, language=lambda n: "en", texts=None, **fields):
    """With `apart`, they share no id or question with another prompt's."""
    own = prompt if apart else ""
    return [
        {
            "id": f"{own}c{n}",
            "question": f"Question {own}{n}?",
            "output": (texts or {}).get(n, f"{TOO_LONG * (n in failing)}Answer {n} of {prompt}."),
            "slices": {"prompt": prompt, "language": language(n)},
            **{name: value(n) for name, value in fields.items()},
        }
        for n in range(count)
    ]


class Versions(Release):
    def compare(self, *args, exits=0):
        return json.loads(self.run("compare", "--json", *args, exits=[exits]).stdout)

    def files(self, old, new, *args, exits=0):
        names = self.project.write("old.jsonl", old), self.project.write("new.jsonl", new)
        return self.compare(*names, *args, exits=exits)


@pytest.fixture
def versions(project):
    write_contract(project, CHECKS)
    return Versions(project)


def test_files_slices_and_runs_all_show_a_gain_overall_and_a_loss_in_one_slice(versions):
    def language(n):
        return "fi" if n < 20 else "en"

    old = rows("v1", 120, range(60, 120), language=language)
    new = rows("v2", 120, range(12), language=language)
    found = versions.files(old, new, exits=1)
    assert (found["verdict"], found["worse_slices"]) == ("better", ["language=fi"])
    assert found["difference"]["estimate"] == pytest.approx(0.4)
    assert [(one["name"], one["verdict"]) for one in found["graders"]] == [
        ("secret_scan", "undecided"),
        ("brevity", "better"),
    ]
    assert (len(found["regressions"]), len(found["improvements"])) == (12, 60)
    first = found["regressions"][0]
    assert (first["input"], first["old"]["output"]) == ("Question 0?", "Answer 0 of v1.")
    assert not (versions.project.folder / ".vetoline").exists()

    for graded in (old, new, old + new):
        versions.grade(graded)
    for other in (versions.compare("--runs", 1, 2, exits=1), versions.compare(*BY, exits=1)):
        for key in ("verdict", "difference", "slices", "pairs"):
            assert other[key] == found[key]
    assert versions.compare(*BY, "--slice", "language=en")["pairs"] == 100
    assert versions.compare("--runs", 2, 1, exits=1)["verdict"] == "worse"


@pytest.mark.parametrize("old_texts", [{}, {3: PLANTED_KEY}])
def test_a_new_veto_fails_whatever_the_rates_and_no_report_shows_the_secret(versions, old_texts):
    old = rows("v1", 60, range(30, 60), texts=old_texts)
    new = rows("v2", 60, texts={7: f"<script>|{'x ' * 190}{PLANTED_KEY}"})
    files = ("--html", "c.html", "--markdown", "c.md", "--junit", "c.xml")
    found = versions.files(old, new, *files, exits=1)
    assert (found["verdict"], found["rate_verdict"]) == ("worse", "better")
    assert [one["case_ids"] for one in found["new_vetoes"]] == [["c7"]]
    reports = [(versions.project.folder / name).read_text() for name in files[1::2]]
    for text in (json.dumps(found), *reports):
        assert PLANTED_KEY[:8] not in text
    assert all("No new veto" in text and "<script>" not in text for text in reports)
    assert 'class="shift pass"' in reports[0]


def test_a_veto_that_both_versions_have_is_not_new(versions):
    leak = {3: PLANTED_KEY}
    assert versions.files(rows("v1", 9, texts=leak), rows("v2", 9, texts=leak))["new_vetoes"] == []
    new = rows("v2", 9, texts=leak, apart=True)
    assert versions.files(rows("v1", 9, texts=leak), new)["new_vetoes"] == []
    assert versions.files(rows("v1", 9), new, exits=1)["new_vetoes"][0]["case_ids"] == ["v2c3"]


@pytest.mark.parametrize("apart", [False, True])
def test_a_veto_for_another_rule_tool_or_kind_of_secret_is_new(versions, apart):
    rules = {"forbidden": ["delete", "drop"], "after": {"refund": "check"}}
    tools = {"type": "tool_calls", "name": "tools", "severity": "critical", **rules}
    write_contract(versions.project, [*CHECKS, tools])

    def side(prompt, leak, *called):
        def calls(n):
            return [{"name": name, "arguments": {"of": prompt}} for name in called[n : n + 1]]

        return rows(prompt, 9, texts={8: leak}, apart=apart, tool_calls=calls)

    token = "ghp_" + "aB3dE9fG1hJ7kL2mN8pQ4rS6tU0vW5xYz1Cd"
    old = side("v1", PLANTED_KEY, "refund", "drop")
    assert not versions.files(old, side("v2", f"So: {PLANTED_KEY}", "refund", "drop"))["new_vetoes"]
    found = versions.files(old, side("v2", token, "delete", "drop"), exits=1)
    assert {one["grader"]: (one["count"], one["faults"]) for one in found["new_vetoes"]} == {
        "secret_scan": (1, ["github_token"]),
        "tools": (1, ["forbidden delete"]),
    }
    assert len(found["regressions"]) == (0 if apart else 2)


def test_a_veto_whose_version_is_spelt_another_way_may_be_the_new_ones(versions):
    graded = [*rows("v1", 9), *rows("v2", 9), *rows("V1", 1, texts={0: PLANTED_KEY})]
    versions.grade([*graded, *rows("v2 ", 1, texts={0: PLANTED_KEY})])
    found = versions.compare(*BY, "--candidate", "v2", exits=3)
    assert found["in_neither"] == 2 and "1 vetoed case" in found["gaps"][0]


def test_cases_pair_by_input_where_ids_are_missing_and_by_id_where_inputs_are_reworded(versions):
    old, new = rows("v1", 40, range(10)), rows("v2", 40, range(2))
    reworded = [{**row, "question": f"Please: {row['question']}"} for row in new]
    shuffled = [{**row, "id": None} for row in random.Random(0).sample(new, 40)]
    for one in (reworded, shuffled):
        found = versions.files(old, one)
        assert (found["pairs"], len(found["improvements"]), found["regressions"]) == (40, 8, [])


def test_leaving_out_the_hard_cases_wins_nothing(versions):
    found = versions.files(rows("v1", 100, range(60, 100)), rows("v2", 60), exits=3)
    assert (found["verdict"], found["difference"]["estimate"]) == ("undecided", 0)
    assert (found["old"]["unpaired"], found["old"]["unpaired_not_passed"]) == (40, 40)


def test_a_file_that_is_cut_off_wins_nothing_and_hides_no_loss(versions):
    old = rows("v1", 100, range(20))
    found = versions.files(old, rows("v2", 30), exits=3)
    assert found["verdict"] == "undecided" and "no answer to 70 cases" in found["gaps"][0]
    assert versions.files(old, rows("v2", 30, range(30)), exits=1)["verdict"] == "worse"
    assert versions.files(old, rows("v2", 99), exits=3)["verdict"] == "better"
    repeats = [{**row, "id": f"{row['id']}-{copy}"} for row in old for copy in range(2)]
    assert versions.files(repeats, rows("v2", 100))["verdict"] == "better"


@pytest.mark.parametrize(
    ("failing", "verdict", "exits"), [(100, "worse", 1), (45, "undecided", 0), (9, "better", 0)]
)
def test_a_gain_on_the_pairs_must_hold_for_all_cases(versions, failing, verdict, exits):
    new = rows("v2", 200, range(200 - failing, 200))
    found = versions.files(rows("v1", 100, range(20)), new, exits=exits)
    assert found["difference"]["low"] > 0 and found["verdict"] == verdict
    # Each of these rows has the very numbers of the headline.
    [brevity] = [one for one in found["graders"] if one["name"] == "brevity"]
    assert {one["verdict"] for one in (found["overall"], brevity, *found["slices"])} == {verdict}
    assert found["all_cases"]["estimate"] == pytest.approx(0.2 - failing / 200)


def test_a_gain_on_a_slices_pairs_hides_no_loss_on_its_other_cases(versions):
    def language(n):
        return "en" if 40 <= n < 240 else "fi"

    old = rows("v1", 240, [*range(8), *range(40, 140)], language=language)
    found = versions.files(old, rows("v2", 300, range(240, 300), language=language), exits=1)
    assert (found["verdict"], found["worse_slices"]) == ("better", ["language=fi"])
    assert found["slices"][0]["difference"]["low"] > 0 > found["slices"][0]["all_cases"]["high"]


def test_one_old_veto_does_not_excuse_others(versions):
    def leaks(numbers):
        return dict.fromkeys(numbers, PLANTED_KEY)

    old = rows("v1", 100, range(30), texts=leaks([99]))
    found = versions.files(old, rows("v2", 101, texts=leaks([99, 100])), exits=1)
    assert found["new_vetoes"][0]["case_ids"] == ["c100"]
    few, many = (rows("v2", 100, texts=leaks(range(n)), apart=True) for n in (3, 15))
    assert versions.files(old, few)["new_vetoes"] == []
    assert versions.files(old, many, exits=1)["new_vetoes"][0]["count"] == 15


def test_a_confirmed_miss_of_a_grader_that_can_veto_is_a_new_veto(versions):
    for prompt in ("v1", "v2"):
        versions.grade(rows(prompt, 3))
    why = ("--by", "support-lead", "--rationale", "A live password.")
    versions.run("label", "c1", "--criterion", "secret_scan", "--as", "fail", *why)
    [veto] = versions.compare("--runs", 1, 2, exits=1)["new_vetoes"]
    assert (veto["reason"], veto["case_ids"]) == ("confirmed_miss", ["c1"])
    versions.override("c1")
    assert versions.compare("--runs", 1, 2)["new_vetoes"] == []
    versions.grade(rows("v3", 3, texts={1: "Answer 1 of v2."}))
    assert versions.compare("--runs", 1, 3, exits=1)["new_vetoes"] == [veto]


@pytest.mark.parametrize("apart", [False, True])
def test_failed_calls_are_shown_and_make_no_winner(versions, apart):
    old, new = rows("v1", 100, range(40)), [*rows("v2", 30, apart=apart), *[FAILED_CALL] * 70]
    found = versions.files(old, new, exits=3)
    assert (found["verdict"], found["gaps"][0]) == (
        "undecided",
        "70 model calls of new.jsonl failed.",
    )
    assert {one["verdict"] for one in (*found["graders"], *found["slices"])} == {"undecided"}
    for graded in (old, new):
        versions.grade(graded)
    assert versions.compare("--runs", 1, 2, exits=3)["difference"] == found["difference"]
    assert (
        api.compare(old, versions.project.folder / "new.jsonl", CHECKS).gaps[0]
        == "70 model calls of new failed."
    )


def test_it_allows_the_failed_calls_and_missing_outputs_that_the_gate_allows(versions):
    old, new = rows("v1", 50, range(20)), rows("v2", 50)
    whole, retried = versions.files(old, new), versions.files(old, [FAILED_CALL, *new])
    assert retried["verdict"] == "better"
    assert retried["allowed_gaps"] == ["1 model call of new.jsonl failed."]
    assert retried["difference"]["low"] < whole["difference"]["low"]

    # The answer that is missing may be the one that would have been vetoed.
    found = versions.files(old, [FAILED_CALL, *new[1:]], exits=3)
    assert "no answer to 1 case" in found["gaps"][0] and "maxIncompleteRate" in found["gaps"][1]
    write_contract(versions.project, CHECKS, gate={"maxIncompleteRate": 0.02})
    assert len(versions.files(old, [FAILED_CALL, *new[1:]])["allowed_gaps"]) == 2
    versions.files(old, new[2:], exits=3)
    assert versions.files(old, rows("v2", 50, range(17))[:-1])["more_cases"]


def test_a_slice_that_is_respelt_or_dropped_hides_no_loss(versions):
    old = rows("v1", 60, range(10, 20), language=lambda n: "fi" if n < 10 else "en")
    respelt = rows("v2", 60, range(10), language=lambda n: "FI" if n < 10 else "en")
    found = versions.files(old, respelt, exits=1)
    assert found["worse_slices"] == found["one_sided_slices"] == ["language=FI", "language=fi"]
    found = versions.files(old, [{**row, "slices": {}} for row in respelt], exits=1)
    assert found["worse_slices"] == ["language=fi"]
    assert [one["name"] for one in found["slices"]] == ["language=fi", "language=en"]


def test_conversations_and_copies_are_not_more_evidence(versions):
    turns = {"conversation_id": lambda n: f"talk{n // 10}"}
    found = versions.files(rows("v1", 50, range(20), **turns), rows("v2", 50, **turns))
    assert (found["verdict"], found["independent_pairs"]) == ("undecided", 5)
    old, new = (
        [{**row, "id": f"{row['id']}-{copy}"} for row in own for copy in range(10)]
        for own in (rows("v1", 5, range(2)), rows("v2", 5))
    )
    assert versions.files(old, new)["independent_pairs"] == 5


def test_the_forecast_is_about_the_number_that_decides(versions):
    def compared(times):
        old = rows("v1", 20 * times, range(3 * times))
        return versions.files(old, rows("v2", 20 * times, range(3 * times, 4 * times)))

    assert 60 < compared(1)["more_cases"] < 90
    assert [compared(times)["verdict"] for times in (4, 5)] == ["undecided", "better"]


def test_an_easier_mix_of_traffic_makes_no_winner(versions):
    def side(prompt, hard):
        failing = [n for n in range(hard) if n % 2]
        return rows(prompt, 200, failing, apart=True, language=lambda n: "fi" if n < hard else "en")

    found = versions.files(side("v1", 160), side("v2", 40))
    assert (found["overall"]["verdict"], found["verdict"]) == ("better", "undecided")
    assert found["unequal_mixes"][0]["at_equal_mix"]["estimate"] == 0


def test_a_judge_that_errs_on_the_old_version_makes_no_winner(versions, judge):
    write_contract(versions.project, [JUDGES[0]])
    judge.script = lambda request: failure(400) if "of v1" in request.text else None
    found = versions.files(rows("v1", 10), rows("v2", 10), exits=3)
    assert (found["verdict"], found["old"]["incomplete"]) == ("undecided", 10)
    judge.reset()
    assert versions.files(rows("v1", 10), rows("v2", 10))["gaps"] == []
    assert len(judge.requests) == 10


def test_what_was_not_read_or_lacks_its_slice_leaves_the_measurement_incomplete(versions):
    new = "".join(f"{json.dumps(row)}\n" for row in rows("v2", 9)) + "{broken\n"
    assert "1 record of new.jsonl" in versions.files(rows("v1", 9), new, exits=3)["gaps"][0]
    versions.grade([*rows("v1", 9), *rows("v2", 9), {"id": "x", "output": PLANTED_KEY}])
    found = versions.compare(*BY, exits=3)
    assert found["in_neither"] == 1 and "1 vetoed case" in found["gaps"][0]


def test_sampled_cases_are_weighted_and_a_sample_of_none_gives_no_rates(versions):
    leaks = dict.fromkeys(range(40), PLANTED_KEY)
    both = rows("v1", 400, texts=leaks) + rows("v2", 400, texts=leaks)
    versions.grade(both, sampling={"rate": 0.25})
    found = versions.compare(*BY)
    assert (found["pairs"], found["overall"]["new_rate"]) == (0, pytest.approx(0.9, abs=0.03))
    versions.grade(both, sampling={"rate": 0})
    assert versions.compare(*BY, exits=3)["difference"]["estimate"] is None


def test_runs_under_different_graders_and_unclear_requests_are_refused(versions):
    versions.grade(rows("v1", 3))
    three = [row for prompt in ("v1", "v2", "v3") for row in rows(prompt, 3)]
    versions.grade(three, [CHECKS[0], {**CHECKS[1], "max": 9}])
    for args, said in [
        (("--runs", 1, 2), "brevity changed"),
        (("--runs", 2, 2), "two different runs"),
        (BY, "--candidate: v2, v3"),
        (("--by", "promt", "--baseline", "v1"), "language, prompt"),
        (("--by", "prompt", "--baseline", "v0"), "v1, v2, v3"),
        (("--by", "prompt"), "together"),
        (("rows.jsonl",), "Name two versions"),
    ]:
        with pytest.raises(UserError, match=said):
            versions.compare(*args)
    assert versions.compare("rows.jsonl", *BY, "--candidate", "v3")["new"]["name"] == "prompt=v3"


def test_on_kafka_the_interval_allows_for_looking_again(versions, topics):
    old, new = rows("v1", 60, range(30)), rows("v2", 60, range(2))
    once = versions.files(old, new)
    versions.project.serve(*(f"--role={role}" for role in ("intake", "checks", "resolver")))
    topics.put("outputs", [json.dumps(row).encode() for row in old + new])
    topics.wait_for("dispositions", 120)
    live = versions.compare(*BY)
    assert (live["verdict"], live["polled"], live["pairs"]) == ("better", True, 60)
    assert live["difference"]["low"] < once["difference"]["low"]
    assert live["improvements"][0]["new"]["output"].endswith("of v2.")
