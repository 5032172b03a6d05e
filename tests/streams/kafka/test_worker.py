"""The worker around a role that is stuck, or broken."""

import asyncio

import pytest

from support.commands import wait_until
from support.contracts import CHECKS, JUDGES, contract
from vetoline.api.roles import role_classes
from vetoline.schemas import times
from vetoline.schemas.cases import make_case
from vetoline.schemas.topics import Topic
from vetoline.streams.kafka.publisher import Publisher
from vetoline.streams.kafka.roles.base import Options
from vetoline.streams.kafka.worker import Worker


async def worker_with_cases(topics, folder, count):
    cases = [
        make_case({"sample": {"output_text": "Hi."}}, str(n), times.now()) for n in range(count)
    ]
    async with Publisher(topics.cluster, topics.layout) as publisher:
        await publisher.publish(Topic.CASES, cases)
    options = Options(lambda: contract(CHECKS + JUDGES), folder)
    return Worker(topics.cluster, topics.layout, role_classes(["checks", "resolver"]), options)


async def until(condition):
    await asyncio.to_thread(wait_until, condition)


def test_a_role_that_raises_stops_the_worker_and_the_next_has_its_records(topics, tmp_path):
    async def broken(batches):
        raise LookupError

    async def story():
        worker = await worker_with_cases(topics, tmp_path, 5)
        worker.roles[0].handle = broken
        with pytest.raises(LookupError):
            await worker.run(asyncio.Event())

        worker, stop = await worker_with_cases(topics, tmp_path, 0), asyncio.Event()
        running = asyncio.create_task(worker.run(stop))
        await until(lambda: worker.states()["resolver"].open_cases == 5)
        stop.set()
        await running
        return worker.counts["cases", "checked"]

    assert asyncio.run(story()) == 5


def test_a_stuck_role_shows_lag_and_no_progress_while_an_idle_one_progresses(topics, tmp_path):
    async def story():
        worker = await worker_with_cases(topics, tmp_path, 5)
        stop, freed = asyncio.Event(), asyncio.Event()
        checks = worker.roles[0]
        handle = checks.handle

        async def stuck(batches):
            await freed.wait()
            await handle(batches)

        checks.handle = stuck
        running = asyncio.create_task(worker.run(stop))
        await until(lambda: worker.states()["checks"].lag == 5)
        before = worker.states()
        later = before["resolver"].progressed_at + 0.5
        await until(lambda: worker.states()["resolver"].progressed_at > later)
        assert worker.states()["checks"] == before["checks"]
        freed.set()
        await until(lambda: worker.states()["checks"].lag == 0)
        assert worker.states()["checks"].progressed_at > before["checks"].progressed_at
        stop.set()
        await running

    asyncio.run(story())
