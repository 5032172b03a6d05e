"""Each private behaviour of Faust and aiokafka that is relied on. Run these to change a pin."""

import asyncio
import gc
from contextlib import asynccontextmanager
from types import SimpleNamespace

import pytest
from aiokafka import AIOKafkaConsumer, TopicPartition, errors
from aiokafka.producer.message_accumulator import MessageAccumulator

from vetoline.schemas.topics import Topic
from vetoline.streams.kafka import batches, fetching
from vetoline.streams.kafka.batches import BatchApp
from vetoline.streams.kafka.flow import Flow
from vetoline.streams.kafka.publisher import ProducerRecord, Publisher, _fail_undelivered
from vetoline.streams.kafka.topics import admin_client


class Reader:
    """A group member on a topic of one partition. Its agent only hands each event to the test."""

    def __init__(self, topics, resume_at=None):
        self.topics, self.events, self.resumed = topics, asyncio.Queue(), []
        self.tp = TopicPartition(topics.cluster.name(Topic.OVERRIDES), 0)
        self.group = f"{topics.cluster.prefix}.test"

        async def resume(assignments):
            self.resumed += assignments
            return {} if resume_at is None else dict.fromkeys(assignments, resume_at)

        async def agent(fetches):
            async for fetched in fetches:
                self.events.put_nowait(fetched)

        self.flow = Flow(self.group, resume)
        self.app = BatchApp(topics.cluster, [self.tp.topic], self.flow)
        self.app.agent(self.app.source, name="test")(agent)

    async def __aenter__(self):
        await self.app.start()
        await self.flow.assigned.wait()
        return self

    async def __aexit__(self, *_):
        await self.app.stop()

    async def next_batch(self):
        event = await asyncio.wait_for(self.events.get(), 30)
        self.flow.handled(event)
        (batch,) = event
        return batch

    async def committed(self):
        async with admin_client(self.topics.cluster) as admin:
            found = await admin.list_consumer_group_offsets(self.group)
        return found[self.tp].offset if self.tp in found else None

    def rejoin(self):
        member = self.flow.member
        member._loop.call_soon_threadsafe(member._consumer._coordinator.request_rejoin)


async def put(topics, *values):
    async with Publisher(topics.cluster, topics.layout) as publisher:
        await publisher.send(Topic.OVERRIDES, [ProducerRecord(None, value) for value in values])


async def until(condition):
    async with asyncio.timeout(30):
        while not (await found if asyncio.iscoroutine(found := condition()) else found):
            await asyncio.sleep(0.02)


def values(batch):
    return [record.value for record in batch.records]


def on_a_loop(test):
    return lambda topics: asyncio.run(test(topics))


@pytest.mark.parametrize(
    "kind", [batches.ConsumerThread, batches.BatchConsumer, batches.NoTables, batches.BatchApp]
)
def test_what_is_overridden_is_still_there_to_override(kind):
    methods = {name for name, value in vars(kind).items() if callable(value)} - {"next_crash"}
    assert methods
    assert [name for name in methods if not hasattr(kind.__base__, name)] == []


@on_a_loop
async def test_a_fetch_is_one_event_of_raw_records(topics):
    await put(topics, b"a", b"\xff", b"{")
    async with Reader(topics) as reader:
        assert values(await reader.next_batch()) == [b"a", b"\xff", b"{"]


@on_a_loop
async def test_fausts_timer_commits_only_an_unbroken_run_of_finished_batches(topics):
    async with Reader(topics) as reader:
        taken = []
        for value in (b"a", b"b", b"c"):
            await put(topics, value)
            taken.append(await reader.next_batch())
        # Faust has acknowledged all three, as its agent has moved on.
        taken[0].finish()
        taken[2].finish()
        await until(reader.committed)
        assert await reader.committed() == 1
    assert await reader.committed() == 1


@on_a_loop
async def test_no_more_than_two_fetches_are_read_ahead_and_the_rest_is_lag(topics):
    fetch = fetching.RECORDS_MAX
    await put(topics, *[b"a"] * (3 * fetch + 5))
    async with Reader(topics) as reader:
        await until(lambda: reader.events.qsize() == 2)
        (assignment,) = reader.flow.assignments.values()
        await reader.flow.member.count_unfetched([assignment])
        assert reader.events.qsize() == 2
        assert (assignment.unfetched, assignment.lag) == (fetch + 5, 3 * fetch + 5)
        (await reader.next_batch()).finish()
        await until(lambda: reader.events.qsize() == 2)
        assert (assignment.unfetched, assignment.lag) == (5, 2 * fetch + 5)


@on_a_loop
async def test_a_rebalance_commits_what_is_finished_and_delivers_the_rest_again(topics):
    async with Reader(topics) as reader:
        await put(topics, b"a")
        finished = await reader.next_batch()
        await put(topics, b"b")
        held = await reader.next_batch()
        reader.rejoin()
        await until(lambda: not reader.flow.assigned.is_set())
        finished.finish()
        again = await reader.next_batch()
        assert values(again) == [b"b"]
        assert (held.assignment.revoked, again.assignment.revoked) == (True, False)
        held.finish()
    assert await reader.committed() == 1


@on_a_loop
async def test_only_a_group_without_offsets_is_asked_where_to_resume(topics):
    await put(topics, b"a", b"b", b"c")
    async with Reader(topics, resume_at=2) as reader:
        batch = await reader.next_batch()
        assert values(batch) == [b"c"]
        batch.finish()
        await until(reader.committed)
    await put(topics, b"d")
    async with Reader(topics, resume_at=0) as reader:
        assert values(await reader.next_batch()) == [b"d"]
        assert reader.resumed == []


@on_a_loop
async def test_an_error_in_fetching_reaches_the_host_as_a_crash(topics):
    async def resume(assignments):
        raise LookupError

    reader = Reader(topics)
    reader.flow._resume = resume
    async with reader:
        assert isinstance(await asyncio.wait_for(reader.app.next_crash(), 30), LookupError)


@on_a_loop
async def test_a_member_that_an_error_has_halted_goes_on_once_it_is_taken(topics):
    async with Reader(topics) as reader:
        member = reader.flow.member
        assert await member.live_brokers() == {1}
        await reader.flow.stop_taking()

        async def fail():
            coordinator = member._consumer._coordinator
            return asyncio.ensure_future(coordinator._push_error_to_user(errors.UnknownError()))

        halted = await member._in_thread(fail())
        with pytest.raises(errors.UnknownError):
            await member.raise_pending_error()
        await until(halted.done)


@on_a_loop
async def test_a_fetch_asks_the_broker_to_wait_only_briefly(topics):
    async with Reader(topics) as reader:
        client, waits_ms = reader.flow.member._consumer._client, []
        send = client.send

        def spy(node, request, **options):
            waits_ms.extend(v for k, v in vars(request).items() if "max_wait" in k)
            return send(node, request, **options)

        client.send = spy
        await until(lambda: 100 in waits_ms)


def test_faust_leaves_no_folder_or_topic_and_ignores_its_own_variables(
    topics, monkeypatch, tmp_path
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("BROKER_URL", "nonsense://")

    async def topics_made():
        async with admin_client(topics.cluster) as admin:
            before = set(await admin.list_topics())
            async with Reader(topics) as reader:
                assert not reader.app.producer.started
            return {name for name in set(await admin.list_topics()) - before if name[:2] != "__"}

    assert asyncio.run(topics_made()) == set()
    assert list(tmp_path.iterdir()) == []


@asynccontextmanager
async def assigned(topics):
    async with AIOKafkaConsumer(
        **topics.cluster.client_settings, auto_offset_reset="earliest"
    ) as consumer:
        consumer.assign([TopicPartition(topics.cluster.name(Topic.OVERRIDES), 0)])
        yield consumer


@on_a_loop
async def test_records_that_compress_well_are_taken_a_few_mib_at_a_time_and_all_in_order(topics):
    await put(topics, *[bytes(1024 * 1024)] * 30)
    takes = []
    async with assigned(topics) as consumer:
        while sum(map(len, takes)) < 30:
            fetched = await fetching.fetch(consumer, (), 1000)
            takes += ([record.offset for record in records] for records in fetched.values())
    assert [offset for take in takes for offset in take] == list(range(30))
    assert max(map(len, takes)) in (4, 5)


def test_a_producer_is_closed_at_once_with_records_that_it_cannot_deliver(topics):
    async def abandon():
        async with asyncio.timeout(30), Publisher(topics.cluster, topics.layout) as publisher:
            await publisher.send(Topic.OVERRIDES, [ProducerRecord(None, b"a")])
            producer = publisher._producer
            producer.client.send = lambda *_, **__: asyncio.Future()
            stuck = await producer.send(topics.cluster.name(Topic.OVERRIDES), b"b")
        return stuck.exception()

    assert isinstance(asyncio.run(abandon()), errors.ProducerClosed)


def test_a_send_that_awaits_metadata_goes_on_when_another_has_discarded_the_producer(topics):
    async def send():
        async with asyncio.timeout(10), Publisher(topics.cluster, topics.layout) as publisher:
            producer, asked = await publisher._started(), asyncio.Event()
            producer.client._metadata_update = lambda *_: asked.set() or asyncio.Future()
            records = [ProducerRecord(None, b"a")]
            sending = asyncio.create_task(publisher.send(Topic.OVERRIDES, records))
            await asked.wait()
            await publisher._discard(producer)
            return await sending

    assert asyncio.run(send()) == {0: 1}


def test_discarding_a_producer_logs_nothing_for_a_batch_that_awaits_its_retry(caplog):
    async def discard():
        cluster = SimpleNamespace(leader_for_partition=lambda tp: 0)
        accumulator = MessageAccumulator(cluster, 1000, 0, 30)
        for partition in range(2):
            builder = accumulator.create_builder()
            builder.append(key=None, value=b"a", timestamp=None)
            accumulator._append_batch(builder, TopicPartition("t", partition))
        accumulator.reenqueue(accumulator._pop_batch(TopicPartition("t", 0)))
        _fail_undelivered(accumulator)
        await asyncio.sleep(0)

    asyncio.run(discard())
    gc.collect()
    assert [record.message for record in caplog.records if record.name == "asyncio"] == []
