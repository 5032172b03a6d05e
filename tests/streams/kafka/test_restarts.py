"""What a worker finds when it comes back: no offsets, other partitions, a lost or old index."""

import asyncio

import pytest
from confluent_kafka.admin import AdminClient, NewPartitions

from support.commands import wait_until
from support.contracts import CHECKS, JUDGES, output, write_contract
from support.fleet import ROLES
from support.history import sound_history
from vetoline.schemas import codec
from vetoline.schemas.topics import Topic
from vetoline.streams.kafka.topics import BY_CASE

GRADING = [f"--role={role}" for role in ROLES]


@pytest.fixture
def admin(broker):
    return AdminClient({"bootstrap.servers": broker.address})


def done(futures):
    return [future.result() for future in futures.values()]


def test_expired_offsets_judge_and_bill_nothing_again(project, topics, judge, admin):
    write_contract(project, CHECKS + JUDGES)
    old, new = [output(f"old{n}") for n in range(10)], [output(f"new{n}") for n in range(10)]
    project.run("send", project.write("old.jsonl", old))
    worker = project.serve(*GRADING)
    sound_history(topics.log, old)
    assert worker.stop() == 0

    # As Kafka does to a group that has been empty for seven days.
    done(admin.delete_consumer_groups([f"{topics.cluster.prefix}.{role}" for role in ROLES]))
    project.run("send", project.write("new.jsonl", new))
    project.serve(*GRADING)
    sound_history(topics.log, old + new)
    assert (len(judge.requests), len(topics.records("cases"))) == (40, 20)


def test_a_changed_partition_count_is_refused_with_the_cure(project, topics, admin):
    def grow(*grown):
        done(admin.create_partitions([NewPartitions(topics.cluster.name(t), 3) for t in grown]))
        names = [topics.cluster.name(topic) for topic in grown]
        wait_until(lambda: all(len(admin.list_topics().topics[n].partitions) == 3 for n in names))

    write_contract(project, CHECKS)
    worker = project.serve(*GRADING)
    grow(Topic.GRADES)
    refusal = project.run("serve", exits=2).stderr
    assert "grades has 3" in refusal and "new --prefix" in refusal
    grow(*(topic for topic in BY_CASE if topic != Topic.GRADES))
    refusal = project.run("serve", exits=2).stderr
    assert "had 2 partitions and now have 3" in refusal and "new --prefix" in refusal

    # One that was running keeps each case's records together.
    rows = [output(f"c{n}") for n in range(20)]
    project.run("send", project.write("a.jsonl", rows), exits=0)
    sound_history(topics.log, rows)
    assert worker.stop() == 0


def test_a_damaged_index_is_rebuilt_and_no_decision_is_made_twice(project, topics):
    write_contract(project, CHECKS)
    rows = [output(f"c{n}") for n in range(20)]
    project.run("send", project.write("a.jsonl", rows))
    worker = project.serve(*GRADING)
    topics.wait_for_decisions(20)
    assert worker.stop() == 0

    (index,) = (project.folder / ".vetoline" / "resolver").glob("*.sqlite")
    assert index.stat().st_mode & 0o077 == 0
    index.write_bytes(b"damage" * 1000)
    project.run("send", "a.jsonl")
    worker = project.serve(*GRADING)
    topics.wait_for("grades", 40)
    assert worker.stop() == 0
    assert len(topics.records("dispositions")) == 20


@pytest.mark.parametrize("topic", ["grades", "dispositions"])
def test_a_resolver_stops_at_a_newer_releases_record_and_does_not_pass_it(project, topics, topic):
    topics.put(topic, [codec.MARKER + bytes(8) + b"of a schema to come"])
    assert "Upgrade" in project.run("serve", "--role=resolver", exits=2).stderr
    assert asyncio.run(topics.log.ends(Topic.DEAD_LETTERS)) == {0: 0}
