"""The `retention` command, and what holds once old records have gone."""

import asyncio
import json
import sqlite3
from contextlib import closing

import pytest
from confluent_kafka.admin import (
    AdminClient,
    AlterConfigOpType,
    ConfigEntry,
    ConfigResource,
    NewPartitions,
)
from msgspec.structs import replace

from support.auditing import all_records
from support.commands import wait_until
from support.console import Console
from support.contracts import CHECKS, JUDGES, output, write_contract
from support.expiring import ends, expire
from support.gating import Release, codes, outputs
from support.grading import NOW, PLANTED_KEY
from vetoline.schemas import codec, times
from vetoline.schemas.alerts import Checkpoint
from vetoline.schemas.errors import UserError
from vetoline.schemas.topics import KEPT_FOR_GOOD, Topic
from vetoline.streams.kafka.configs import configs_of, set_configs

ROLES = ("--role=intake", "--role=checks", "--role=resolver")
SIGNED = ("--owner", "support-lead", "--reason", "Looked at it.")
ERASE = ("erase", "--by", "privacy-desk", "--reason", "Request 311")
LEAK = output("leak", PLANTED_KEY)
DAY_MS = 86_400_000


@pytest.fixture
def release(project):
    return Release(project)


@pytest.fixture
def admin(broker):
    return AdminClient({"bootstrap.servers": broker.address})


def result(release, *args):
    return json.loads(release.run(*args, "--json").stdout)


def send(release, *rows):
    release.run("send", release.project.write("a.jsonl", list(rows)))


def alter(admin, kind, name, **settings):
    entries = [
        ConfigEntry(key.replace("_", "."), str(value), incremental_operation=AlterConfigOpType.SET)
        for key, value in settings.items()
    ]
    resource = ConfigResource(kind, name, incremental_configs=entries)
    admin.incremental_alter_configs([resource])[resource].result()


def test_every_topic_is_set_at_once_and_what_governs_the_present_is_kept(release, topics, admin):
    def settings(key):
        configs = asyncio.run(configs_of(topics.cluster, Topic))
        return {topic: int(one.values[key]) for topic, one in configs.items()}

    def set_to(span, cases_ms):
        release.run("retention", span)
        return wait_until(lambda: (now := settings("retention.ms"))["cases"] == cases_ms and now)

    alter(admin, "topic", topics.cluster.name(Topic.ALERTS), retention_ms=DAY_MS)
    alter(admin, "topic", topics.cluster.name(Topic.SPANS), retention_ms=14 * DAY_MS)
    alter(admin, "topic", topics.cluster.name(Topic.CASES), max_message_bytes=5_000_000)
    before = wait_until(
        lambda: settings("max.message.bytes")["cases"] == 5_000_000 and settings("retention.ms")
    )
    topics.put("outputs", [b"{}"] * 3)
    wait_until(lambda: "3 records will go" in release.run("retention", "1s", "--dry-run").stdout)
    assert settings("retention.ms") == before

    assert set_to("30d", 30 * DAY_MS) == {
        **dict.fromkeys(Topic, 30 * DAY_MS),
        **dict.fromkeys(("outputs", "feedback", "judge-requests"), 7 * DAY_MS),
        "spans": 14 * DAY_MS,
        **dict.fromkeys(KEPT_FOR_GOOD, -1),
    }
    assert settings("segment.ms")["cases"] == 3 * DAY_MS
    assert settings("max.message.bytes")["cases"] == 5_000_000
    assert set(set_to("1d", DAY_MS).values()) == {DAY_MS, -1}
    assert set(set_to("forever", -1).values()) == {7 * DAY_MS, -1}


@pytest.mark.parametrize(
    "span", ["0d", "30", "-1d", "1.5h", "2030-01-01", "9" * 30 + "d", "forever"]
)
def test_a_span_that_is_not_certain_removes_nothing(release, span):
    release.grade([LEAK])
    with pytest.raises(UserError, match="months or minutes.* 180d or 360s"):
        release.run("retention", "6m")
    with pytest.raises(UserError, match="such as 30d"):
        release.run("retention", "--", span)
    assert release.gate()["vetoes"] == 1


def test_a_stores_old_runs_go_and_what_governs_the_present_stays(
    release, project, judge, monkeypatch
):
    stopped, missed = output("stopped"), output("missed")
    with monkeypatch.context() as patch:
        patch.setattr(times, "correction_ms", -40 * DAY_MS)
        release.grade([output("old", "A zeugma."), stopped, missed], CHECKS + JUDGES[:1])
        release.override("stopped", "fail")
        release.run(
            "label", "missed", "--criterion", "secret_scan", "--as", "fail", "--by", "security"
        )
        release.run(
            "feedback", "old", "--name", "thumb", "--value", "down", "--comment", "A zeugma?"
        )
        release.run("freeze", *SIGNED)
    release.grade([output("new"), missed], CHECKS + JUDGES[:1])
    release.run("feedback", "new", "--name", "thumb", "--value", "up")
    release.run("archive", "kept")
    store, gate = project.folder / ".vetoline", release.gate()
    whole = all_records(store)

    planned = result(release, "retention", "30d", "--dry-run")
    assert (planned["runs"], all_records(store)) == ([1], whole)
    assert "with 3 cases of 1 run" in release.run("retention", "30d").stderr
    assert b"zeugma" not in b"".join(p.read_bytes() for p in store.rglob("*") if p.is_file())
    left = all_records(store)
    assert {one["topic"]: one["expired"] for one in planned["topics"]} == {
        topic: gone for topic in Topic if (gone := len(whole[topic]) - len(left[topic]))
    }
    assert [entry.record.ref for entry in left["masked-feedback"]] == ["new"]
    assert release.gate() == gate and codes(gate) == ["frozen", "confirmed_miss"]
    assert result(release, "replay", "--all-runs")["checked"] == 2
    assert result(release, "archive", "kept")["removed"] == {}
    assert result(release, "retention", "30d")["topics"] == []
    with pytest.raises(UserError, match="archive"):
        release.run("retention", "30d", "--store", "kept")

    judge.reset()
    release.grade([output("old", "A zeugma."), stopped, missed], CHECKS + JUDGES[:1])
    assert release.gate()["cases"]["fail"] == 1
    # The answer that a later run used is kept.
    assert len(judge.requests) == 2


def test_a_pruned_store_keeps_no_text_that_erase_could_not_trace(release, project, monkeypatch):
    def holds(word):
        return word in repr(all_records(store)) or any(
            word.encode() in path.read_bytes() for path in store.rglob("*") if path.is_file()
        )

    store, theirs = project.folder / ".vetoline", {"source": {"user_id": "u-1042"}}
    gone, again = output("gone", **theirs), output("again", **theirs)
    with monkeypatch.context() as patch:
        patch.setattr(times, "correction_ms", -40 * DAY_MS)
        release.grade([gone, again])
        for case, word in (("gone", "zeugma"), ("again", "litotes")):
            why = ("--owner", "security", "--reason", word, "--evidence", word)
            release.run("override", case, "--to", "fail", *why)
            release.run("label", case, "--as", "fail", "--by", "security", "--rationale", word)
    release.grade([again])
    release.run("feedback", "gone", "--name", "why", "--value", "zeugma", "--comment", "zeugma")
    release.run("feedback", "again", "--name", "phone", "--value", "4155552671")
    release.run("feedback", "again", "--name", "stars", "--value", "2", "--comment", "litotes")

    release.run("retention", "30d")
    assert not holds("zeugma") and holds("4155552671")
    assert [x["rationale"] for x in result(release, "labels")["labels"]] == ["[ERASED]", "litotes"]
    assert result(release, *ERASE, "--user", "u-1042")["untraced"] == 0
    assert not holds("litotes")
    given = [entry.record.value for entry in all_records(store)["masked-feedback"]]
    assert given == ["[ERASED]", "[ERASED]", "2"]

    release.grade([gone])
    assert release.gate()["cases"]["fail"] == 1 and not holds("zeugma")
    release.run("feedback", "no-case", "--name", "why", "--comment", "zeugma")
    assert "may be theirs: 1" in release.run(*ERASE, "--user", "u-7", exits=(3,)).stdout
    release.run(*ERASE, "--case", "no-case")
    assert not holds("zeugma")


def test_on_kafka_erase_tells_of_a_label_whose_case_has_expired_and_reaches_it_by_key(
    release, project, topics
):
    def erase(*who):
        return json.loads(release.run(*ERASE, *who, "--json", exits=(3,)).stdout)

    write_contract(project, CHECKS)
    project.serve(*ROLES)
    send(release, output("gone", source={"user_id": "u-1042"}))
    topics.wait_for_decisions(1)
    release.run("label", "gone", "--as", "fail", "--by", "security", "--rationale", "zeugma")
    for topic in ("outputs", "cases", "grades", "dispositions", "reviews"):
        expire(topics, topic)
    assert erase("--user", "u-1042")["untraced"] == 1
    (label,) = result(release, "labels")["labels"]
    (kept,) = erase("--case", label["case_key"])["topics"]
    assert (kept["topic"], kept["gone_by"]) == (topics.cluster.name(Topic.LABELS), None)
    assert [one["rationale"] for one in result(release, "labels")["labels"]] == ["[ERASED]"]


def test_outputs_that_expire_unread_shut_the_gate_until_dismissed(release, project, topics):
    write_contract(project, CHECKS, gate={"maxIncompleteRate": 0.9})
    worker = project.serve(*ROLES)
    send(release, *outputs("read", 6))
    topics.wait_for_decisions(6)
    assert worker.stop() == 0
    expire(topics, "outputs")
    assert release.gate()["open"]

    send(release, LEAK, output("unread"))
    expire(topics, "outputs")
    found, report = release.gate(), release.report()
    assert (codes(found), found["lost"], report["lost"]) == (["lost"], 2, 2)
    assert [alert["kind"] for alert in report["alerts"]] == ["records_lost"]
    release.run("unfreeze", *SIGNED)
    assert release.gate()["open"]

    # Intake comes back and commits past a further loss, which it must log first.
    send(release, *outputs("unread", 3))
    expire(topics, "outputs")
    send(release, *outputs("later", 6))
    project.serve(*ROLES)
    topics.wait_for_decisions(12)
    logged = [alert for alert in topics.records("alerts") if alert.lost]
    assert [sum(one.stop - one.start for one in alert.lost) for alert in logged] == [2, 3]
    wait_until(lambda: not release.gate()["not_taken_in"])
    found = release.gate("--since", times.now())
    assert ("lost" in codes(found), found["lost"]) == (True, 3)
    assert release.report()["cases"] == 12

    # That alert's record expires, and the one that dismissed the first loss.
    expire(topics, "alerts")
    assert codes(release.gate()) == ["lost"]
    release.run("unfreeze", *SIGNED)
    assert release.gate()["open"]


def test_the_monitor_alerts_on_a_loss_while_its_role_is_down(release, project, topics):
    write_contract(project, CHECKS)
    send(release, LEAK)
    expire(topics, "outputs")
    project.start("serve", "--role=monitor")
    (alert,) = topics.wait_for("alerts", 1)
    assert (alert.kind, alert.freezes) == ("records_lost", True)
    assert "1 unread record from" in alert.message


def test_a_freeze_whose_record_has_expired_holds_until_it_is_lifted(release, topics):
    release.run("freeze", *SIGNED)
    expire(topics, "alerts")
    (freeze,) = release.report()["freezes"]
    assert "a freeze may be among them" in freeze["message"]
    release.run("unfreeze", *SIGNED)
    assert release.report()["freezes"] == []


def test_expired_decisions_are_not_pending_and_their_outputs_are_decided_again(
    release, project, topics, admin
):
    def indexed():
        (path,) = (project.folder / ".vetoline" / "resolver").glob("*.sqlite")
        with closing(sqlite3.connect(path)) as index:
            return index.execute("SELECT count(*) FROM decided").fetchone()[0]

    def counted(*args):
        found = release.gate(*args)
        return found["cases"]["pass"], found["cases"]["pending"], found["expired"]

    write_contract(project, CHECKS)
    worker = project.serve(*ROLES)
    send(release, LEAK, *outputs("old", 5))
    topics.wait_for_decisions(6)
    release.override("leak")
    old = ends(topics, "dispositions")
    send(release, *outputs("new", 4))
    topics.wait_for_decisions(10)
    release.run("archive", "kept")
    wait_until(lambda: release.gate()["open"])
    console = Console(project)

    expire(topics, "dispositions", old)
    assert counted() == (4, 0, 7)
    listed = console.wait_until("/cases", lambda page: page.size == 4).ids
    assert [console.get(f"/case/{one}").status for one in listed] == [200] * 4
    assert "7 older decisions" in release.run("gate").stdout
    send(release, LEAK)
    wait_until(lambda: codes(release.gate()) == ["vetoes"])
    wait_until(lambda: indexed() == 5)
    assert worker.stop() == 0
    assert counted("--store", "fresh", "--kafka", topics.cluster.address) == (4, 0, 7)
    proof = result(release, "replay")
    assert (proof["checked"], proof["out_of_reach"]) == (5, 7)
    release.run("archive", "kept")
    assert result(release, "replay", "--store", "kept")["checked"] == 12
    assert release.gate("--store", "kept")["vetoes"] == 1
    assert result(release, "explain", "leak", "--store", "kept")["disposition"] == "fail"

    # A case that is on its way is still pending, however old.
    waiting = replace(topics.records("cases")[0], case_key="a" * 32, received_at="2020" + NOW[4:])
    topics.put("cases", [codec.encode(waiting)], waiting.case_key)
    assert counted("--store", "another", "--kafka", topics.cluster.address) == (4, 1, 7)

    # Partitions are added to `dispositions`.
    name = topics.cluster.name(Topic.DISPOSITIONS)
    admin.create_partitions([NewPartitions(name, 5)])[name].result()
    wait_until(lambda: len(admin.list_topics().topics[name].partitions) == 5)
    assert result(release, "replay") == proof


def test_a_decision_lasts_as_long_as_the_last_output_that_it_answers_for(release, project, topics):
    write_contract(project, CHECKS)
    project.serve(*ROLES)
    send(release, LEAK)
    (first,) = topics.wait_for("dispositions", 1)
    old = {topic: ends(topics, topic) for topic in ("cases", "grades", "dispositions")}
    (plan,) = topics.records("grades")
    later = times.after(plan.at, 29 * 86_400)
    topics.put("grades", [codec.encode(replace(plan, received_at=later, at=later))], plan.case_key)
    assert topics.wait_for("dispositions", 2) == [first, first]
    assert release.report()["vetoed"] == 1
    for topic, before in old.items():
        expire(topics, topic, before)
    assert codes(release.gate()) == ["vetoes"]
    assert json.loads(release.run("replay", "--json", exits=(3,)).stdout)["differences"] == []


def test_a_setting_that_the_cluster_refuses_changes_no_topic(topics):
    asked = {Topic.CASES: {"retention.ms": "1000"}, Topic.GRADES: {"retention.ms": "-7"}}
    with pytest.raises(UserError, match=r"grades: Invalid value -7.*Nothing was changed"):
        asyncio.run(set_configs(topics.cluster, asked))
    assert asyncio.run(configs_of(topics.cluster, asked))[Topic.CASES].own["retention.ms"] == "-1"


def test_compaction_is_no_loss_to_an_archive(release, topics, admin):
    def is_compacted():
        checkpoint = Checkpoint(watched_to=None, state={}, at=NOW)
        topics.put("checkpoints", [codec.encode(checkpoint)] * 2, "0" * 8)
        return len(topics.records("checkpoints")) < ends(topics, "checkpoints")[0]

    name = topics.cluster.name(Topic.CHECKPOINTS)
    alter(admin, "topic", name, segment_ms=50, min_cleanable_dirty_ratio=0)
    alter(admin, "broker", "1", log_cleaner_backoff_ms=200)
    wait_until(is_compacted)
    archived = result(release, "archive", "kept")
    assert (archived["removed"], archived["unreadable"]) == ({}, {})
