"""A person's objection follows the output to its copies, whatever their ids and slices."""

import json

import pytest
from msgspec.structs import replace

from support.commands import wait_until
from support.contracts import CHECKS, output, write_contract
from support.gating import TOO_LONG, Release, codes, outputs
from vetoline.policy.decisions import as_replaced
from vetoline.schemas import times
from vetoline.schemas.errors import UserError
from vetoline.schemas.records import Override
from vetoline.schemas.topics import Topic
from vetoline.streams.embedded.store import Store

BAD = "The password is swordfish."
FINE = output("fine")


class Objecting(Release):
    def say(self, case, verdict, *args):
        self.run("label", case, "--as", verdict, "--by", "legal", "--rationale", "Read it.", *args)

    def miss(self, case, *args):
        self.say(case, "fail", "--mark", "confirmed_miss", *args)

    def stop(self, case, *args):
        self.override(case, "fail", *args)

    def message(self, *args):
        (reason,) = self.gate(*args)["reasons"]
        assert reason["code"] == "objection"
        return reason["message"]


@pytest.fixture
def release(project):
    return Objecting(project)


@pytest.mark.parametrize(
    ("objection", "words"),
    [
        (Objecting.miss, "legal labelled {} fail on disposition"),
        (
            lambda release, case: release.say(case, "fail", "--criterion", "secret_scan"),
            "legal labelled {} fail on secret_scan",
        ),
        (Objecting.stop, "support-lead overrode {} to fail"),
        (
            lambda release, case: release.override(case, "review"),
            "support-lead overrode {} to review",
        ),
    ],
)
def test_a_row_inserted_above_an_output_does_not_clear_it(release, objection, words):
    release.grade([output(None, BAD)])
    (first,) = release.records("dispositions")
    objection(release, "rows.jsonl:1")
    release.grade([FINE, output(None, BAD)])
    assert f"rows.jsonl:2 ({words.format(first.case_key)}" in release.message()
    release.run("archive", "kept")
    assert release.message("--store", "kept") == release.message()
    release.override("rows.jsonl:2", "pass")
    assert release.gate()["open"]
    release.grade([FINE, output(None, "It is mended.")])
    assert release.gate()["open"]


def test_it_holds_in_a_new_slice_and_is_in_no_rate(release):
    limits = {"gate": {"minPassRate": 0.5}}
    release.grade([output("bad", BAD, slices={"version": "1"})], **limits)
    rows = [*outputs("c", 20), output("bad", BAD)]
    release.miss("bad")
    release.grade([row | {"slices": {"version": "2"}} for row in rows], **limits)
    shut, report = release.gate(), release.report()
    assert codes(shut) == ["objection"] and report["confirmed_misses"] == 0
    release.say("bad", "pass", "--run", 1)
    corrected = release.gate()
    assert corrected["open"] and corrected["bounds"] == shut["bounds"]


def test_it_holds_while_the_id_request_trimmed_answer_and_calls_are_the_same(release):
    row = {"question": "Password?", "output": BAD}
    call = {"id": "call-1", "name": "look_up", "arguments": {}}
    same = {
        "column": {"notes": "x", "tags": ["v2"]},
        "ending": {"tool_calls": [], "finish_reason": "stop"},
        "ann@mail.org": {"output": f"{BAD}\n"},
    }
    other = {"asked": {"question": "Example?"}, "said": {"output": "No."}}
    changes = same | other | {"called": {"tool_calls": [call]}}
    release.grade([row | {"id": id} for id in changes])
    for id in changes:
        release.stop(id)
    release.grade([row | {"id": id} | change for id, change in changes.items()])
    assert "3 cases: column (" in release.message() and "ending (" in release.message()


def test_a_variant_is_found_in_the_same_run(release):
    row = {"id": "a", "question": "Password?", "output": BAD}
    rows = [row | {"slices": {"v": 1}}, row | {"slices": {"v": 2}, "notes": "x"}]
    release.grade(rows)
    release.miss(release.records("dispositions")[0].case_key)
    assert "1 case: a (" in release.message("--slice", "v=2")


def test_a_pass_clears_no_other_case(release):
    release.grade(outputs("c", 3, BAD))
    release.miss("c0")
    release.override("c0", "pass")
    release.override("c1", "pass")
    release.say("c2", "pass")
    assert "1 case: c2 (" in release.message()


def test_other_labels_stay_with_their_case(release):
    release.grade(outputs("c", 2, BAD))
    first = release.records("dispositions")[:1]
    release.label(first, "fail", criterion="secret_scan", blind=True)
    release.say("c0", "fail")
    release.say("c0", "fail", "--criterion", "brevity")
    release.override("c0", "pass")
    assert release.gate()["open"]


def test_a_missed_veto_holds_where_the_copy_merely_fails(release):
    release.grade([*outputs("c", 20), *outputs("long", 2, TOO_LONG)], gate={"minPassRate": 0.3})
    release.miss("long0", "--criterion", "secret_scan")
    assert codes(release.gate()) == ["confirmed_miss", "objection"]


def test_a_miss_of_an_ordinary_grader_shuts_it_where_no_case_may_fail(release):
    release.grade([FINE])
    release.miss("fine", "--criterion", "brevity")
    assert codes(release.gate()) == ["confirmed_miss"]


def test_an_override_ends_when_it_expires_or_is_lifted(release, monkeypatch):
    release.grade([output("a", BAD), output("b", "Also bad.")])
    release.stop("a", "--expires", "1h")
    release.stop("b")
    release.grade([output("c", BAD), output("d", "Also bad.")])
    assert "2 cases" in release.message()
    release.override("b", "pass", "--run", 1)
    assert "1 case: c (" in release.message()
    monkeypatch.setattr(times, "correction_ms", 7_200_000)
    assert release.gate()["open"]


@pytest.mark.parametrize("objection", [Objecting.miss, Objecting.stop])
def test_it_outlasts_the_erasure_and_the_pruning_of_its_case(release, monkeypatch, objection):
    with monkeypatch.context() as patch:
        patch.setattr(times, "correction_ms", -3 * 86_400_000)
        release.grade([output("a", BAD)])
        objection(release, "a")
    release.run("erase", "--case", "a", "--by", "legal", "--reason", "Asked.")
    release.grade([output("b", BAD)])
    assert "1 case: b (" in release.message()
    assert "1 case of 1 run" in release.run("retention", "1d").stderr
    assert "1 case: b (" in release.message()


@pytest.mark.parametrize("objection", [Objecting.miss, Objecting.stop])
def test_one_of_format_1_follows_the_output_too(release, objection):
    release.grade([output("a", BAD)])
    store = Store(release.project.folder / ".vetoline")
    with store.transaction():
        for topic in (Topic.CASES, Topic.DISPOSITIONS):
            store.rewrite(topic, bool, lambda record: replace(record, content_key=None))
    store.close()
    objection(release, "a")
    release.grade([output("b", BAD)])
    assert "1 case: b (" in release.message()


def test_an_override_holds_when_a_late_span_leaves_the_output_as_it_was(release):
    release.grade([output("a", BAD)])
    (first,) = release.records("dispositions")
    signed = {"owner": "legal", "reason": "Bad.", "evidence": "T-1", "at": times.now()}
    override = Override(id="o", case_key=first.case_key, amends=first.id, to="fail", **signed)
    stopped = replace(first, id="stopped", revision=2, disposition="fail", override=override)
    new = replace(first, id="new", case_key=first.case_key[:16] * 2, replaces=first.case_key)
    replaced = as_replaced(replace(first, revision=3), new.case_key)
    # With nothing in `grades`, as on Kafka, where only decisions are read.
    release.append("dispositions", [stopped, replaced, new])
    assert "1 case: a (legal overrode" in release.message()


def test_a_name_means_the_case_that_stands_and_a_replaced_one_takes_no_label(release):
    release.grade([output("a", BAD)])
    (first,) = release.records("dispositions")
    new = replace(first, id="a" * 32, case_key=first.case_key[:16] * 2, replaces=first.case_key)
    release.append("dispositions", [as_replaced(replace(first, revision=2), new.case_key), new])
    with pytest.raises(UserError, match=f"Label the new one, {new.case_key}"):
        release.miss(first.case_key)
    release.miss("a")
    assert codes(release.gate()) == ["confirmed_miss"]


def test_no_case_that_awaits_its_audit_is_named(release):
    release.grade(outputs("c", 2, BAD), sampling={"auditRate": 1})
    objected, copy = release.records("dispositions")
    release.miss("c0")
    release.override("c0", "pass")
    assert "c1" not in release.message() and "audit" in release.message()
    release.label([copy])
    assert "c1 (" in release.message() and objected.case_key not in release.message()
    release.label([objected], by="auditor")
    assert objected.case_key in release.message()


def test_on_kafka_it_holds_for_a_new_id(project, topics):
    release = Objecting(project)
    write_contract(project, CHECKS)
    project.serve("--role", "intake", "--role", "checks", "--role", "resolver")
    release.run("send", project.write("a.jsonl", [output("a", BAD), output("b", "Also bad.")]))
    key = topics.wait_for_decisions(2)["a"].case_key
    label = {"case_key": key, "label": "fail", "mark": "confirmed_miss", "by": "legal"}
    topics.put("overrides", [json.dumps(label).encode()])
    release.stop("b")
    since = times.now()
    release.run("send", project.write("a.jsonl", [output("c", BAD), output("d", "Also bad.")]))
    topics.wait_for("dispositions", 5)
    wait_until(lambda: not release.gate()["not_taken_in"])
    message = release.message("--since", since)
    assert f"c (legal labelled {key} fail" in message and "d (support-lead overrode" in message
