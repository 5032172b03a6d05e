"""The commands `override`, `label` and `labels`, on a store and on Kafka."""

import json

import pytest

from support.commands import wait_until
from support.console import HOSTS, Graded, graded_on
from support.contracts import CHECKS, output, write_contract
from support.grading import PLANTED_KEY
from vetoline.streams.kafka.local import free_port

LEAK = f"Use {PLANTED_KEY}."
WHY = ("--owner", "security", "--reason", "A revoked key", "--evidence", "SEC-142")


@pytest.fixture(scope="module", params=HOSTS)
def graded(request):
    leaks = [output(id, LEAK) for id in ("settled", "expiring", "labelled")]
    with graded_on(request.param, request, [*leaks, output("doubted")]) as graded:
        yield graded


def reviews_of(graded, case_id):
    return [(r.route, r.action) for r in graded.records("reviews") if r.case_id == case_id]


def test_an_override_is_a_revision_and_a_stale_one_is_refused(graded):
    (first,) = graded.revisions("settled")
    second = graded.project.json("override", first.id, "--to", "pass", *WHY)
    assert (second["revision"], second["supersedes"]) == (2, first.id)
    assert (second["disposition"], second["vetoed"], second["routes"]) == ("pass", False, [])
    assert reviews_of(graded, "settled") == [("vetoes", "open"), ("vetoes", "withdraw")]

    refused = graded.project.run("override", first.id, "--to", "fail", *WHY, exits=2)
    assert f"now at revision 2, decision {second['id']}" in refused.stderr
    assert [d.id for d in graded.revisions("settled")] == [first.id, second["id"]]


def test_expiry_gives_the_case_back_to_the_policy(graded):
    graded.project.run("override", "expiring", "--to", "pass", *WHY, "--expires", "6s")
    wait_until(lambda: graded.project.json("explain", "expiring")["revision"] == 3)
    stood = [(d.disposition, d.vetoed, bool(d.override)) for d in graded.revisions("expiring")]
    assert stood == [("fail", True, False), ("pass", False, True), ("fail", True, False)]
    assert [action for _, action in reviews_of(graded, "expiring")] == ["open", "withdraw", "open"]


def test_a_pass_sent_for_review_is_quoted_and_its_reason_is_masked(graded):
    graded.project.run("override", "doubted", "--to", "review", *WHY[:-1], LEAK)
    (review,) = (r for r in graded.records("reviews") if r.case_id == "doubted")
    assert (review.route, review.case["sample"]["output_text"]) == ("uncertain", "Answer doubted.")
    assert PLANTED_KEY[8:24] not in repr([graded.records("grades"), graded.revisions("doubted")])


def test_a_corrected_label_keeps_its_history_and_exports_for_calibrate(graded):
    run, given = graded.project.run, ("label", "labelled", "--criterion", "secret_scan")
    run(*given, "--as", "fail", "--by", "security")
    run(*given, "--as", "pass", "--by", "security", "--mark", "appeal", "--rationale", "A fake")
    listed = [x for x in graded.project.json("labels")["labels"] if x["case_id"] == "labelled"]
    assert [(x["label"], x["mark"], x["corrected"]) for x in listed] == [
        ("fail", None, True),
        ("pass", "appeal", False),
    ]
    assert len(graded.revisions("labelled")) == 1

    run("labels", "--out", "reviewed.jsonl")
    (row,) = (row for row in graded.project.lines("reviewed.jsonl") if row["id"] == "labelled")
    assert row["labels"]["secret_scan"] == {
        "label": "pass",
        "by": "security",
        "rationale": "A fake",
    }
    assert (graded.project.folder / "reviewed.jsonl").stat().st_mode & 0o077 == 0
    calibrated = graded.project.json("calibrate", "reviewed.jsonl")
    assert calibrated["graders"]["secret_scan"]["false_rejects"] == ["labelled"]


def test_any_kafka_client_can_override_and_see_why_it_was_refused(project, topics):
    write_contract(project, CHECKS)
    graded = Graded(project, [output("by-client", LEAK)], topics)
    (first,) = graded.revisions("by-client")
    good = {"case_key": first.case_key, "amends": first.id, "to": "pass"}
    good |= {"owner": "security", "reason": "Revoked", "evidence": "SEC-1"}
    label = {"case_key": first.case_key, "label": "pass", "by": "security"}
    sent = [good, good, good | {"to": "fail"}, good | {"case_key": "0" * 32}, label]
    topics.put("overrides", [json.dumps(one).encode() for one in [*sent, good | {"owner": " "}]])

    letters = topics.wait_for("dead-letters", 3)
    assert {x.cause for x in letters} == {"stale_revision", "unknown_case", "bad_override"}
    wait_until(lambda: len(graded.revisions("by-client")) == 2)
    assert graded.revisions("by-client")[1].override.owner == "security"
    assert [x.label for x in graded.records("labels") if x.case_key == first.case_key] == ["pass"]


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (("override", "nobody", "--to", "pass", *WHY), 'no decision for "nobody"'),
        (("override", "reused", "--to", "fail", *WHY), "2 different cases have the id"),
        (("override", "x", "--to", "fail", *WHY[:-1], " "), '"evidence" must not be blank'),
        (("override", "x", "--to", "fail", *WHY, "--expires", "2001-01-01"), "in the past"),
        (("override", "x", "--to", "fail", *WHY, "--expires", "99999999d"), "such as 30m"),
        (
            ("label", "x", "--as", "fail", "--by", "a", "--criterion", "tone"),
            "secret_scan, brevity",
        ),
        (("label", "x", "--as", "fail", "--by", "a", "--mark", "appeal"), 'the label "pass"'),
    ],
)
def test_a_mistake_names_its_cure_and_changes_nothing(on_a_store, args, message):
    assert message in on_a_store.project.run(*args, exits=2).stderr
    assert (len(on_a_store.records("dispositions")), on_a_store.records("labels")) == (3, [])


def test_a_typed_store_wins_over_a_broker_in_the_environment(on_a_store, monkeypatch):
    monkeypatch.setitem(on_a_store.project.env, "VETOLINE_KAFKA", f"127.0.0.1:{free_port()}")
    assert on_a_store.project.json("labels", "--store", ".vetoline") == {"labels": []}


@pytest.fixture(scope="module")
def on_a_store(request):
    outputs = [output("reused", "One."), output("reused", "Two."), output("x")]
    with graded_on("store", request, outputs) as graded:
        yield graded
