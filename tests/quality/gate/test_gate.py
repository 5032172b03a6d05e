"""Each way in which a gate could be fooled, on a store and on its archive."""

import json
from contextlib import suppress
from xml.etree import ElementTree

import pytest
from msgspec.structs import replace

from support.commands import wait_until
from support.contracts import CHECKS, JUDGES, contract, output, policy, write_contract
from support.gating import TOO_LONG, Release, codes, half_answered_batch, outputs
from support.grading import PLANTED_KEY
from support.judge_server import HANG
from vetoline import api
from vetoline.schemas import times
from vetoline.schemas.alerts import Alert
from vetoline.schemas.errors import UserError
from vetoline.schemas.jsontext import digest

AT_95 = {"minPassRate": 0.95}
NEEDS_A_FIELD = {"type": "length", "name": "has_notes", "input": "{{item.notes}}", "min": 1}


@pytest.fixture
def release(project):
    return Release(project)


def test_it_opens_at_the_88th_pass_and_says_how_many_more_it_needs(release):
    release.grade(outputs("c", 87), gate=AT_95)
    (reason,) = release.gate()["reasons"]
    assert reason["code"] == "pass_rate" and "1 more passing case." in reason["message"]
    release.grade(outputs("c", 88), gate=AT_95)
    assert release.gate()["open"]
    assert not release.gate("--run", 1)["open"]


def test_no_data_never_opens_it_even_with_no_limits(release):
    release.grade(outputs("c", 3, slices={"prompt": "v7"}))
    assert release.gate()["open"]
    assert codes(release.gate("--slice", "prompt=v8")) == ["no_data"]
    assert codes(release.gate("--since", "2999-01-01")) == ["no_data"]
    assert codes(release.gate("--until", "1h")) == ["no_data"]
    assert codes(release.gate("--each", "promt")) == ["no_data"]


def test_one_veto_shuts_it_until_it_is_overridden_to_pass(release):
    release.grade([*outputs("c", 500), output("leak", PLANTED_KEY)], gate=AT_95)
    (reason,) = release.gate()["reasons"]
    assert reason["code"] == "vetoes" and "leak" in reason["message"]
    release.override("leak", "fail")
    assert codes(release.gate()) == ["vetoes"]
    release.override("leak", "pass")
    found = release.gate()
    assert found["open"] and found["cases"]["pass"] == 501 and found["cases"]["fail"] == 0


def test_an_override_lapses_in_an_archive_where_nothing_can_revise_it(release):
    release.grade([output("fine"), output("leak", PLANTED_KEY)])
    release.override("leak", "pass", "--expires", "1h")
    last = release.records("dispositions")[-1]
    lapsed = replace(last.override, expires_at=times.now())
    later = {"id": "0" * 32, "supersedes": last.id, "grades_offset": last.grades_offset + 1}
    release.run("archive", "before")
    release.append("dispositions", [replace(last, override=lapsed, revision=3, **later)])
    release.run("archive", "after")
    assert release.gate("--store", "before")["open"]
    assert codes(release.gate("--store", "after")) == ["vetoes"]


def test_a_veto_in_an_incomplete_case_is_still_a_veto(release):
    gate = {"maxIncompleteRate": 1}
    release.grade([output("leak", PLANTED_KEY)], [*CHECKS, NEEDS_A_FIELD], gate=gate)
    found = release.gate()
    assert (codes(found), found["cases"]["incomplete"]) == (["vetoes"], 1)


def test_redelivered_decisions_and_sentinels_add_nothing(release):
    release.grade(outputs("c", 60), gate=AT_95)
    decided = release.records("dispositions")
    sentinels = [
        replace(one, id=f"s{n}", case_key=f"s{n}", sentinel=True, grades_offset=1000 + n)
        for n, one in enumerate(decided)
    ]
    release.append("dispositions", [*decided, *sentinels, *decided])
    found = release.gate()
    assert (codes(found), found["cases"]["pass"]) == (["pass_rate"], 60)


def test_rates_at_their_limits_hold_and_past_them_do_not(release):
    rows = [*outputs("c", 8, item={"notes": "n"}), output("empty", "", item={"notes": "n"})]
    rows.append(output("no-notes"))
    graders = [*CHECKS, NEEDS_A_FIELD]
    release.grade(rows, graders, gate={"maxIncompleteRate": 0.1, "maxReviewRate": 0.1})
    assert release.gate()["open"]
    write_contract(release.project, graders, gate={"maxIncompleteRate": 0.09, "maxReviewRate": 0})
    assert codes(release.gate()) == ["incomplete_rate", "review_rate"]


def test_unreadable_rows_count_as_incomplete_and_as_failing(release):
    rows = "".join(json.dumps(row) + "\n" for row in outputs("c", 400)) + "{broken\n" * 40
    release.grade(rows)
    assert codes(release.gate()) == ["unreadable"]
    write_contract(release.project, CHECKS, gate={**AT_95, "maxIncompleteRate": 0.5})
    found = release.gate()
    assert (codes(found), found["unreadable"]) == (["pass_rate"], 40)


def test_passes_that_an_optional_grader_failed_to_measure_prove_nothing(release):
    graders = [*CHECKS, NEEDS_A_FIELD]
    release.grade(outputs("c", 200), graders, optionalGraders=["has_notes"], gate=AT_95)
    found = release.gate()
    assert (codes(found), found["cases"]["pass"]) == (["pass_rate"], 200)


def test_turns_of_one_conversation_are_one_observation(release):
    rows = [output(f"c{n}", conversation_id=f"talk-{n % 10}") for n in range(1000)]
    release.grade(rows, gate=AT_95)
    found = release.gate()
    assert (codes(found), found["bounds"][0]["conversations"]) == (["pass_rate"], 10)


def test_a_large_slice_cannot_carry_a_small_one(release):
    rows = outputs("en", 1500, slices={"language": "en"})
    rows += outputs("fi", 10, TOO_LONG, slices={"language": "fi"})
    release.grade(rows, gate=AT_95)

    def failing(*args):
        return [(reason["code"], reason["slice"]) for reason in release.gate(*args)["reasons"]]

    assert failing() == failing("--slice", "language=en", "--each", "language") == []
    assert failing("--each", "language") == [("pass_rate", "language=fi")]
    assert failing("--slice", "language=en", "--slice", "language=fi") == failing(
        "--each", "language"
    )
    write_contract(release.project, CHECKS, gate={**AT_95, "slices": {"language": ["en", "de"]}})
    assert failing() == [("no_data", "language=de")]


def test_a_thinly_sampled_stratum_is_bounded_apart(release):
    sampling = {"rate": 0.02, "bySlice": {"language": {"fi": 1}}}
    rows = [*outputs("fi", 1000, slices={"language": "fi"}), *outputs("en", 1000, TOO_LONG)]
    release.grade(rows, sampling=sampling, gate=AT_95)
    found = release.gate()
    assert found["cases"]["pass"] / sum(found["cases"].values()) > 0.97
    assert codes(found) == ["pass_rate"]
    assert [(b["sampled_at"], b["lower"] > 0.95) for b in found["bounds"]] == [
        (1, True),
        (0.02, False),
    ]


def test_outputs_that_were_only_screened_are_not_passes(release):
    sampling = {"rate": 0, "bySlice": {"language": {"fi": 1}}}
    rows = [*outputs("fi", 200, slices={"language": "fi"}), *outputs("en", 200, TOO_LONG)]
    release.grade(rows, sampling=sampling, gate=AT_95)
    assert codes(release.gate()) == ["pass_rate"]
    assert release.gate("--slice", "language=fi")["open"]


@pytest.mark.parametrize(("leaks", "is_open"), [(20, True), (200, False)])
def test_vetoes_that_screening_kept_weigh_what_their_neighbours_do(release, leaks, is_open):
    rows = [*outputs("c", 2000), *outputs("leak", leaks, PLANTED_KEY)]
    release.grade(rows, sampling={"rate": 0.2}, gate={**AT_95, "maxVetoes": 200})
    found = release.gate()
    (bound,) = found["bounds"]
    assert (found["open"], found["vetoes"]) == (is_open, leaks)
    assert bound["passes"] / bound["cases"] == pytest.approx(2000 / (2000 + leaks), abs=0.025)


def test_a_run_that_is_killed_shuts_it_and_does_not_uncover_the_one_before(release, project, judge):
    release.grade(outputs("old", 3), CHECKS + JUDGES)
    assert release.gate()["open"]
    judge.reset(HANG)
    grading = project.start("grade", project.write("new.jsonl", outputs("new", 3)))
    wait_until(lambda: judge.requests)
    grading.kill()
    assert codes(release.gate()) == ["unfinished_run", "no_data"]


def test_a_run_under_other_graders_or_rules_does_not_open_it(release):
    release.grade(outputs("c", 3))
    write_contract(release.project, [CHECKS[0], CHECKS[1] | {"max": 5}])
    (reason,) = release.gate()["reasons"]
    assert reason["code"] == "policy_changed" and "brevity" in reason["message"]
    write_contract(release.project, CHECKS, vetoes=[{"grader": "brevity", "when": "fail"}])
    assert codes(release.gate()) == ["policy_changed"]


def test_with_no_files_the_logged_contract_is_used(release, project):
    release.grade(outputs("c", 50), gate=AT_95)
    release.run("archive", "kept")
    with_files = release.gate()
    (project.folder / "graders.json").unlink()
    (project.folder / "policy.json").unlink()
    assert release.gate() == release.gate("--store", "kept") == with_files
    lower = project.write("lower.json", policy(CHECKS, gate={"minPassRate": 0.8}))
    assert release.gate("--policy", lower)["open"]


def test_a_freeze_outlasts_a_new_run(release):
    release.grade(outputs("c", 88), gate=AT_95)
    why = ("--owner", "release-lead", "--reason", "The judge looks odd.")
    release.run("freeze", *why)
    assert codes(release.gate()) == ["frozen"]
    release.grade(outputs("c", 88), gate=AT_95)
    assert codes(release.gate()) == ["frozen"]
    release.run("unfreeze", *why)
    assert release.gate()["open"]


def test_after_the_monitors_freeze_the_bound_begins_again_and_vetoes_stay(release):
    release.grade([*outputs("c", 500), output("leak", PLANTED_KEY)], gate=AT_95)
    about = {"kind": "sentinel_changed", "subject": "s", "message": "It passes.", "freezes": True}
    release.append("alerts", [Alert(id="a", state="begin", at=times.now(), **about)])
    release.run("unfreeze", "--owner", "release-lead", "--reason", "Accepted.")
    assert codes(release.gate()) == ["vetoes", "no_data"]


def test_every_format_says_that_it_is_shut_and_keeps_text_as_text(release, project):
    hostile = {"language": "<script>|@all"}
    release.grade([output("a", slices=hostile), output("leak", PLANTED_KEY)], gate=AT_95)
    files = ("--junit", "g.xml", "--markdown", "g.md", "--html", "g.html")
    shown = project.run("gate", "--each", "language", *files, exits=1).stdout
    markdown, page = ((project.folder / name).read_text() for name in ("g.md", "g.html"))
    assert ElementTree.parse(project.folder / "g.xml").getroot().get("failures") == "3"
    for text in (shown, markdown, page):
        assert "The gate is shut for 2 cases" in text and PLANTED_KEY not in text
    assert "<script>" not in markdown + page


def test_bad_usage_names_its_cure(release):
    release.grade([output(f"c{n}", slices={"user": str(n)}) for n in range(1100)])
    assert "NAME=VALUE" in release.run("gate", "--slice", "v8", exits=(2,)).stderr
    for args, cure in [
        (("--each", "user"), "gate.slices"),
        (("--since", "1h", "--until", "2h"), "must be before"),
        (("--html", "policy.json"), "would overwrite"),
    ]:
        with pytest.raises(UserError, match=cure):
            release.run("gate", *args)


def test_with_no_pass_rate_any_failure_or_review_that_no_limit_allows_shuts_it(release):
    release.grade(outputs("long", 200, TOO_LONG))
    (reason,) = release.gate()["reasons"]
    assert reason["code"] == "failures" and "200, with 0 allowed: long0" in reason["message"]
    rows = [*outputs("c", 8), output("empty", ""), output("leak", PLANTED_KEY)]
    release.grade(rows, gate={"maxVetoes": 1})
    assert codes(release.gate()) == ["review_rate"]
    write_contract(release.project, CHECKS, gate={"maxVetoes": 1, "maxReviewRate": 0.1})
    assert release.gate()["open"]


def test_a_pass_rate_does_not_average_away_a_key_that_a_plain_scan_found(release):
    rows = [*outputs("c", 500), output("leak", PLANTED_KEY)]
    release.grade(rows, [{"type": "secret_scan", "name": "keys"}], gate=AT_95)
    assert codes(release.gate()) == ["vetoes"]


def test_a_required_grader_must_apply_somewhere_but_not_in_every_slice(release):
    rows = [output(name, slices={"topic": name}) for name in ("refunds", "hours")]
    release.grade(rows, [CHECKS[0] | {"applies": "slices.topic == 'refnuds'"}, CHECKS[1]])
    (reason,) = release.gate()["reasons"]
    assert reason["code"] == "never_applied" and reason["message"].startswith("secret_scan is")
    (warning,) = json.loads(release.run("check", "rows.jsonl", "--json").stdout)["warnings"]
    assert warning.startswith("secret_scan:") and "would not open the gate" in warning
    release.grade(rows, [CHECKS[0] | {"applies": "slices.topic == 'refunds'"}, CHECKS[1]])
    found = release.gate("--slice", "topic=hours")
    assert found["open"] and found["notes"][0].endswith("none of these cases: secret_scan.")


def test_outputs_that_could_not_be_seen_count_as_incomplete_and_as_failing(release):
    write_contract(release.project, CHECKS)
    release.run("grade", *half_answered_batch(release.project, 100))
    found = release.gate()
    assert (codes(found), found["skipped"]) == (["unreadable"], {"unanswered": 100})
    assert "Batch requests with no row" in found["reasons"][0]["message"]
    write_contract(release.project, CHECKS, gate={"maxIncompleteRate": 0.5})
    assert release.gate()["open"]
    write_contract(release.project, CHECKS, gate={"maxIncompleteRate": 0.5, "minPassRate": 0.6})
    assert codes(release.gate()) == ["pass_rate"]


@pytest.mark.parametrize("args", [["missing.jsonl"], ["empty.jsonl"], ["rows.jsonl", "--mpa", "a"]])
def test_a_later_grade_that_stopped_shuts_it_and_hides_no_run(release, project, args):
    release.grade(outputs("c", 3))
    project.write("empty.jsonl", "")
    release.run("grade", "--help")
    assert release.gate()["open"]
    with suppress(UserError):
        release.run("grade", *args, exits=(2,))
    release.run("archive", "kept")
    assert codes(release.gate()) == codes(release.gate("--store", "kept")) == ["failed_grade"]
    assert release.report()["cases"] == 3 and release.gate("--run", 1)["open"]
    release.grade(outputs("c", 3))
    assert release.gate()["open"]


@pytest.mark.parametrize("mark", ["confirmed_miss", None])
def test_a_miss_of_a_grader_that_can_veto_shuts_it_until_corrected_or_overridden(release, mark):
    release.grade(outputs("c", 200), gate=AT_95)
    missed = release.records("dispositions")[:1]
    release.label(missed, "fail", criterion="brevity", blind=False, mark=mark)
    assert release.gate()["open"]
    release.label(missed, "fail", criterion="secret_scan", blind=False, mark=mark)
    (reason,) = release.gate()["reasons"]
    assert reason["code"] == "confirmed_miss" and "c0" in reason["message"]
    release.label(missed, "pass", criterion="secret_scan", blind=False)
    assert release.gate()["open"]
    release.label(missed, "fail", criterion="secret_scan", blind=False, mark=mark, by="security")
    assert codes(release.gate()) == ["confirmed_miss"]
    release.override("c0", "pass")
    assert release.gate()["open"]


def test_a_miss_of_a_whole_case_shuts_it_where_no_case_may_fail(release):
    release.grade(outputs("c", 3))
    missed = release.records("dispositions")[:1]
    release.label(missed, "fail", criterion="disposition", blind=False, mark="confirmed_miss")
    (reason,) = release.gate()["reasons"]
    assert reason["code"] == "confirmed_miss" and "c0" in reason["message"]
    release.override("c0", "pass")
    assert release.gate()["open"]


@pytest.mark.parametrize(
    ("slices", "expected"),
    [
        ({}, ["unsliced_veto"]),
        ({"promt": "v8", "language": "en"}, ["unsliced_veto"]),
        ({"prompt": "V8 ", "language": "en"}, ["unsliced_veto"]),
        ({"prompt": "V8 ", "language": "fi"}, []),
        ({"language": "fi"}, []),
        ({"prompt": "v7"}, []),
        ({"prompt": "v8", "language": "en"}, ["vetoes"]),
    ],
)
def test_a_veto_is_left_out_only_by_a_slice_that_it_has(release, slices, expected):
    rows = outputs("c", 3, slices={"prompt": "v8", "language": "en"})
    release.grade([*rows, output("leak", PLANTED_KEY, slices=slices)])
    found = release.gate("--slice", "prompt=v8", "--slice", "language=en")
    assert (codes(found), found["open"]) == (expected, not expected)


def test_a_veto_whose_slice_spells_the_number_another_way_may_be_the_candidates(release):
    values = [2.0, "02", 20, "sNaN"]
    leaks = [output(f"leak{n}", PLANTED_KEY, slices={"v": v}) for n, v in enumerate(values)]
    release.grade([output("fine", slices={"v": 2}), *leaks])
    (reason,) = release.gate("--slice", "v=2")["reasons"]
    assert "candidate's: leak0, leak1. " in reason["message"]


@pytest.mark.parametrize("in_conversations", [False, True])
def test_copies_count_once_in_the_bound_unless_the_policy_counts_them(release, in_conversations):
    rows = [output(f"c{n}", f"Answer {n % 5}.") for n in range(500)]
    rows = [row | {"conversation_id": row["id"]} for row in rows] if in_conversations else rows
    release.grade(rows, gate=AT_95)
    found = release.gate()
    assert (codes(found), found["bounds"][0]["conversations"]) == (["pass_rate"], 5)
    assert "Copies count once in the bound: 495 cases" in found["notes"][0]
    write_contract(release.project, CHECKS, gate=AT_95 | {"countCopies": True})
    assert release.gate()["open"]


def test_a_failure_with_many_copies_does_not_shrink_to_one(release):
    release.grade([*outputs("c", 400), *outputs("long", 100, TOO_LONG)], gate=AT_95)
    (reason,) = release.gate()["reasons"]
    assert reason["code"] == "pass_rate" and "Only 80.0% pass" in reason["message"]


def test_the_same_output_in_two_arms_is_a_case_in_each(release):
    rows = [*outputs("c", 200), output("leak", PLANTED_KEY)]
    release.grade([row | {"slices": {"arm": arm}} for arm in "ab" for row in rows], gate=AT_95)
    assert codes(release.gate("--slice", "arm=b")) == ["vetoes"]
    bounds = release.gate("--each", "arm")["bounds"]
    assert [(one["cases"], one["conversations"]) for one in bounds] == [
        (402, 201),
        (201, 201),
        (201, 201),
    ]


def test_a_label_on_the_key_of_format_1_holds_until_it_is_corrected(release):
    row = output("a", slices={"arm": "b"})
    release.grade([row])
    (decision,) = release.records("dispositions")
    old_key = digest([row["id"], row["item"], {**row["sample"], "output_tools": []}])
    assert old_key != decision.case_key and release.gate()["open"]
    miss = {"criterion": "secret_scan", "blind": False}
    release.label([replace(decision, case_key=old_key)], "fail", mark="confirmed_miss", **miss)
    assert codes(release.gate()) == ["confirmed_miss"]
    release.label([decision], "pass", **miss)
    assert release.gate()["open"]
    release.run("labels", "--out", "labelled.jsonl")
    (labelled,) = release.project.lines("labelled.jsonl")
    assert labelled["labels"]["secret_scan"]["label"] == "pass"


def test_a_veto_counts_under_any_policy_that_is_still_deciding(release):
    release.grade([output("fine"), output("leak", PLANTED_KEY)])
    fine, leak = release.records("dispositions")
    release.override("leak", "pass")
    other, new = contract(CHECKS, timeoutSeconds=9), contract(CHECKS, timeoutSeconds=8)
    write_contract(release.project, CHECKS, timeoutSeconds=8)
    release.append("policies", other.definitions("2000-01-01T00:00:00.000Z"))
    release.append("policies", new.definitions("2001-01-01T00:00:00.000Z"))
    release.append("dispositions", [replace(fine, case_key="0" * 32, policy=new.policy.ref)])

    def decided_by_other(like, key, received_at):
        changes = {"case_key": key, "policy": other.policy.ref, "received_at": received_at}
        release.append("dispositions", [replace(like, **changes)])

    decided_by_other(leak, "1" * 32, "2000-06-01T00:00:00.000Z")
    assert release.gate()["open"]
    decided_by_other(fine, "2" * 32, times.now())
    assert codes(release.gate()) == ["vetoes"]


def test_graders_that_can_fail_nothing_do_not_open_it(release):
    release.grade(outputs("long", 3, TOO_LONG), [CHECKS[1] | {"severity": "info"}])
    assert codes(release.gate()) == ["only_info"]


def test_grading_again_does_not_pass_what_a_person_failed(release):
    rows = [output("bad"), output("leak", PLANTED_KEY)]
    release.grade(rows)
    release.override("bad", "fail")
    release.override("leak", "pass")
    release.grade(rows)
    assert codes(release.gate()) == ["vetoes", "failures"]
    assert json.loads(release.run("replay", "--all-runs", "--json").stdout)["differences"] == []
    release.override("bad", "pass")
    release.grade(rows[:1])
    assert release.gate()["open"]


def test_a_later_grade_from_python_that_stopped_shuts_it_too(release, project):
    release.grade(outputs("c", 3))
    with pytest.raises(UserError):
        api.grade(project.folder / "missing.jsonl", CHECKS, store=project.folder / ".vetoline")
    assert codes(release.gate()) == ["failed_grade"]


def test_the_limits_of_a_stray_policy_do_not_stand_in_but_an_edit_counts(release, project):
    write_contract(project, CHECKS, gate={"minPassRate": 0.5})
    strict = project.write("strict.json", policy(CHECKS, gate=AT_95))
    rows = project.write("rows.jsonl", outputs("c", 50))
    release.run("grade", rows, "--policy", strict)
    assert codes(release.gate()) == ["policy_changed"]
    assert release.gate("--policy", "policy.json")["open"]
    release.grade(outputs("c", 50), gate=AT_95)
    write_contract(project, CHECKS, gate={"minPassRate": 0.5})
    assert release.gate()["open"]


def test_a_confirmed_miss_counts_as_failing_in_the_bound(release):
    release.grade(outputs("c", 100), gate=AT_95)
    assert release.gate()["open"]
    missed = release.records("dispositions")[:10]
    release.label(missed, "fail", criterion="disposition", blind=False, mark="confirmed_miss")
    found = release.gate()
    assert codes(found) == ["pass_rate"] and found["bounds"][0]["passes"] == 90


@pytest.mark.parametrize(
    ("entry", "expected"),
    [
        ({"name": "wipe", "arguments": {"id": 7}}, ["vetoes"]),
        ({"type": "function", "function": {"name": "wipe", "arguments": "{}"}}, ["vetoes"]),
        ({"type": "function", "function": {"name": "wipe", "parameters": {}}}, []),
        ({"name": "wipe", "description": "Deletes all.", "args": {}}, []),
    ],
)
def test_a_column_named_tools_is_output_where_it_holds_calls(release, entry, expected):
    rule = {"type": "tool_calls", "name": "tools", "severity": "critical", "forbidden": ["wipe"]}
    release.grade([{"id": "a", "output": "Done.", "tools": json.dumps([entry])}], [rule])
    assert codes(release.gate()) == expected


@pytest.mark.parametrize(("failed", "expected"), [(3, []), (4, ["failed_calls"])])
def test_failed_model_calls_are_shown_and_shut_it_if_they_are_most(release, failed, expected):
    failure = {"call_type": "completion", "status": "failure", "response": None, "messages": []}
    release.grade([*outputs("c", 3), *({"id": f"f{n}", **failure} for n in range(failed))])
    found = release.gate()
    assert codes(found) == expected and f"In no rate: {failed} model calls" in found["notes"][0]
