"""Transactions, large records, and managed clusters. The broker is real unless a test says not."""

import asyncio
import json
import logging
import random
import threading
import uuid
from base64 import b64encode
from contextlib import aclosing, asynccontextmanager
from unittest.mock import Mock

import pytest
from aiokafka import AIOKafkaProducer, errors
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType
from aiokafka.protocol.produce import ProduceRequest
from msgspec.structs import replace

from support.commands import wait_until
from support.contracts import CHECKS, contract, output
from support.grading import PLANTED_KEY
from vetoline.api.roles import role_classes
from vetoline.audit.resending import resend
from vetoline.graders.masking import personal_data
from vetoline.readers import Mapping
from vetoline.schemas.cases import make_case
from vetoline.schemas.errors import UserError
from vetoline.schemas.topics import Topic
from vetoline.streams.kafka.admin import Admin
from vetoline.streams.kafka.assignments import Assignment
from vetoline.streams.kafka.cluster import Cluster
from vetoline.streams.kafka.lag import lag_by_role, outputs_not_taken_in
from vetoline.streams.kafka.publisher import Publisher
from vetoline.streams.kafka.roles.base import Options
from vetoline.streams.kafka.roles.large import LargeCases
from vetoline.streams.kafka.sending import SendBuffer, send_buffers
from vetoline.streams.kafka.topics import admin_client, ensure_topics
from vetoline.streams.kafka.worker import Worker

MIB = 1024 * 1024


@asynccontextmanager
async def working(topics, folder, graders=CHECKS):
    roles = role_classes(["intake", "checks", "resolver"])
    worker = Worker(
        topics.cluster, topics.layout, roles, Options(lambda: contract(graders), folder)
    )
    running = asyncio.create_task(worker.run(stop := asyncio.Event()))
    try:
        yield worker
    finally:
        stop.set()
        await running


async def limit(topics, topic, size_bytes):
    name, settings = topics.cluster.name(topic), {"max.message.bytes": str(size_bytes)}
    async with admin_client(topics.cluster) as admin:
        await admin.alter_configs([ConfigResource(ConfigResourceType.TOPIC, name, settings)])
        while (await settings_on(admin, name))["max.message.bytes"] != str(size_bytes):
            await asyncio.sleep(0.02)


async def settings_on(admin, name):
    (found,) = await admin.describe_configs([ConfigResource(ConfigResourceType.TOPIC, name)])
    return {key: value for key, value, *_ in found.resources[0][4]}


def incompressible(id, size_bytes):
    noise = b64encode(random.Random(id).randbytes(size_bytes * 3 // 4)).decode()
    return {**output(id), "item": {"question": noise}}


def test_only_committed_records_are_graded_and_no_marker_is_pending(topics, tmp_path):
    async def write(producer, row):
        await producer.begin_transaction()
        name = topics.cluster.name(Topic.OUTPUTS)
        await producer.send_and_wait(name, json.dumps(row).encode(), partition=0)

    async def story():
        settings = {**topics.cluster.client_settings, "transactional_id": topics.cluster.prefix}
        async with AIOKafkaProducer(**settings) as producer, working(topics, tmp_path):
            await write(producer, output("aborted", PLANTED_KEY))
            await producer.abort_transaction()
            await write(producer, output("committed"))
            await producer.commit_transaction()
            await asyncio.to_thread(topics.wait_for_decisions, 1)
            assert await outputs_not_taken_in(topics.log, None) == 0

            # What is written behind an open transaction cannot be read yet, but it is waiting.
            await write(producer, output("open", PLANTED_KEY))
            await asyncio.to_thread(topics.put, "outputs", [json.dumps(output("behind")).encode()])
            assert (await lag_by_role(topics.log))["intake"] == 2
            await producer.abort_transaction()
            await asyncio.to_thread(topics.wait_for_decisions, 2)
            await write(producer, output("last", PLANTED_KEY))
            await producer.abort_transaction()
            assert await outputs_not_taken_in(topics.log, None) == 0
        batches = topics.log.read_raw(Topic.OUTPUTS)
        return {json.loads(raw.value)["id"] async for batch in batches for raw in batch}

    assert asyncio.run(story()) == set(topics.decisions()) == {"committed", "behind"}


def test_an_output_too_large_for_cases_is_a_dead_letter_cut_to_fit(topics, tmp_path):
    rows = [output("before"), incompressible("large", 2_000_000), output("after", PLANTED_KEY)]

    async def story():
        for topic in (Topic.CASES, Topic.DEAD_LETTERS):
            await limit(topics, topic, MIB)
        await asyncio.to_thread(topics.put, "outputs", [json.dumps(row).encode() for row in rows])
        async with working(topics, tmp_path):
            await asyncio.to_thread(topics.wait_for_decisions, 2)
            assert await outputs_not_taken_in(topics.log, None) == 0

    asyncio.run(story())
    (letter,) = topics.records("dead-letters")
    assert (letter.cause, letter.cut, letter.payload[:13]) == ("past_limit", True, '{"id":"large"')
    assert "cases (MESSAGE_TOO_LARGE)" in letter.message
    assert set(topics.decisions()) == {"before", "after"}


def test_a_refused_output_is_an_open_letter_until_its_topic_takes_it(topics, tmp_path):
    async def resent(letters):
        async def last():
            yield letters[-1]

        await resend(topics.log, last(), Mapping(), None)

    async def story():
        await limit(topics, Topic.CASES, 100_000)
        row = json.dumps(incompressible("large", 200_000)).encode()
        await asyncio.to_thread(topics.put, "outputs", [row])
        async with aclosing(topics.log), working(topics, tmp_path) as worker:
            await resent(await asyncio.to_thread(topics.wait_for, "dead-letters", 1))
            letters = await asyncio.to_thread(topics.wait_for, "dead-letters", 2)
            await limit(topics, Topic.CASES, MIB)
            await resent(letters)
            await asyncio.to_thread(topics.wait_for_decisions, 1)
            return len({letter.id for letter in letters}), worker.counts[
                "dead_letters", "past_limit"
            ]

    assert asyncio.run(story()) == (2, 2)


def test_no_commit_passes_removed_records_on_the_strength_of_a_marker():
    assignment = Assignment("outputs", 0, read_to=5)
    assert assignment.take_range([], 5, 6) is None and assignment.committable() == 6
    assert assignment.take_range([], 9, 10) is None and assignment.committable() == 6
    batch = assignment.take_range([Mock(offset=10)], 10, 12)
    batch.finish()
    assert (batch.missed_from, assignment.committable()) == (6, 12)


def test_a_large_output_that_is_slow_to_scan_holds_up_no_veto(topics, tmp_path, monkeypatch):
    """Wherever its number is looked at, in the scan or in masking, a leak must overtake it."""
    reached, released = threading.Semaphore(0), threading.Semaphore(0)

    def slow(regions, number):
        reached.release()
        assert released.acquire(timeout=60)
        return True

    def send(row):
        topics.put("outputs", [json.dumps(row).encode()])

    def overtake():
        send(output("large", "Hello. " * 10_000 + f"+44 20 7946 0958 or {PLANTED_KEY}"))
        leaks = 0
        while wait_until(lambda: reached.acquire(False) or topics.decisions().get("large")) is True:
            send(output(f"leak{leaks}", PLANTED_KEY))
            assert len(topics.wait_for_decisions(leaks := leaks + 1, 20)) == leaks
            assert asyncio.run(lag_by_role(topics.log))["checks"] > 0
            released.release()
        return leaks

    async def story():
        async with working(topics, tmp_path, [*CHECKS, {"type": "pii_scan", "name": "pii"}]):
            return await asyncio.to_thread(overtake)

    monkeypatch.setattr(personal_data, "_is_phone", slow)
    assert asyncio.run(story()) >= 2
    assert topics.decisions()["large"].vetoed


def test_a_case_does_not_overtake_the_large_one_that_it_replaces():
    large = make_case(output("large", "a" * 100_000), "", "")
    other, later = (make_case(output(id), "", "") for id in ("other", "later"))
    batch = Assignment("cases", 0).take([Mock(value=bytes(100_000), offset=0)])
    done = []

    async def work(cases, are_large):
        await asyncio.sleep(0.05 if large in cases else 0)
        done.extend(case.id for case in cases)

    async def story():
        async with asyncio.TaskGroup() as tasks:
            cases = [large, replace(later, replaces=large.case_key), other]
            await LargeCases(work, tasks.create_task).handle(cases, [batch])
            assert not batch.finished

    asyncio.run(story())
    assert (done, batch.finished) == (["other", "large", "later"], True)


@pytest.mark.parametrize("is_told", [False, True])
def test_batches_shrink_to_a_small_limit_and_a_sender_learns_what_did_not_fit(
    topics, monkeypatch, is_told
):
    buffer, sizes = SendBuffer(), []
    for row in [*(incompressible(f"c{n}", 30_000) for n in range(30)), incompressible("x", MIB)]:
        buffer.add(make_case(row, "", ""))
    monkeypatch.setenv("VETOLINE_KAFKA_REQUEST_BYTES_MAX", "100000" if is_told else "")
    build = ProduceRequest.build

    def measured(request, kind):
        if request._topics[0][0].endswith("outputs"):
            sizes.append(len(build(request, kind).encode()))
        return build(request, kind)

    monkeypatch.setattr(ProduceRequest, "build", measured)

    async def send():
        await limit(topics, Topic.OUTPUTS, 100_000)
        cluster = Cluster(topics.cluster.address, topics.cluster.prefix)
        async with Publisher(cluster, topics.layout, 30) as publisher:
            await send_buffers(publisher, [buffer])
        return {r.key async for some in topics.log.read_raw(Topic.OUTPUTS) for r in some}

    assert len(asyncio.run(send())) == len(buffer.outputs) == 30
    assert [json.loads(letter.payload)["id"] for letter in buffer.letters] == ["x"]
    assert (max(sizes) <= 100_000) == is_told


def test_without_zstd_another_codec_is_used(topics, monkeypatch, caplog):
    """The broker refuses zstd in a request this old, as a cluster that lacks it does."""
    monkeypatch.setattr(ProduceRequest, "_CLASSES", ProduceRequest._CLASSES[:7])
    caplog.set_level(logging.INFO, "vetoline")
    topics.put("overrides", [b"a" * 1000])

    async def read():
        return [r.value async for some in topics.log.read_raw(Topic.OVERRIDES) for r in some]

    assert asyncio.run(read()) == [b"a" * 1000]
    assert "does not take zstd (UNSUPPORTED_COMPRESSION_TYPE)" in caplog.text


@pytest.fixture
def create_under(broker, monkeypatch):
    """A mock of a cluster's policy on new topics, before the real broker."""

    def create(objection):
        send = Admin.create_topics

        async def policed(admin, topics):
            words = {topic.name: objection(topic.topic_configs) for topic in topics}
            response = await send(admin, [topic for topic in topics if not words[topic.name]])
            code = errors.PolicyViolationError.errno
            response.topic_errors += [(name, code, why) for name, why in words.items() if why]
            return response

        monkeypatch.setattr(Admin, "create_topics", policed)
        cluster = Cluster(broker.address, f"t{uuid.uuid4().hex[:10]}", plaintext=True)

        async def created():
            await ensure_topics(cluster, 1)
            async with admin_client(cluster) as admin:
                return await settings_on(admin, cluster.name(Topic.POSITIONS))

        return asyncio.run(created())

    return create


def test_topics_are_created_within_a_clusters_policy(create_under, caplog):
    def objection(settings):
        if int(settings["max.message.bytes"]) > 8 * MIB:
            return "Config property 'max.message.bytes' exceeded max limit of 8388608."
        return 'cannot set "segment.ms"' if "segment.ms" in settings else None

    settings = create_under(objection)
    kept = [settings[key] for key in ("max.message.bytes", "retention.ms", "cleanup.policy")]
    assert kept == [str(8 * MIB), "-1", "compact"]
    assert "exceeded max limit of 8388608" in caplog.text


def test_retention_is_never_given_up_and_the_refusal_quotes_the_broker(create_under):
    with pytest.raises(UserError, match='POLICY_VIOLATION: "retention.ms must be at most 7 days"'):
        create_under(lambda settings: "retention.ms must be at most 7 days.")


def test_a_cluster_that_gives_no_replica_to_a_broker_that_is_down_is_refused(broker, monkeypatch):
    """Those with ZooKeeper do so. The mock adds a topic with replicas on two absent brokers."""

    async def with_absent_brokers(admin):
        return [{"topic": "other", "partitions": [{"replicas": [1, 2, 3]}]}]

    monkeypatch.setattr(Admin, "describe_topics", with_absent_brokers)
    with pytest.raises(UserError, match="refused 3 replicas.*Start the brokers that are down"):
        asyncio.run(ensure_topics(Cluster(broker.address, "absent", plaintext=True)))
