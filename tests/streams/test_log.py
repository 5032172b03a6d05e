"""What is written through `open_log` is read back in the same way from every host."""

import asyncio

import pytest

from support.contracts import CHECKS, output, write_contract
from support.grading import NOW
from vetoline.schemas.errors import UserError
from vetoline.schemas.resends import Resend
from vetoline.schemas.topics import Topic
from vetoline.streams.log import records_of
from vetoline.streams.opening import open_log

MARKS = [Resend(letter_id=name, case_keys=[], at=NOW) for name in ("a", "b")]


@pytest.fixture
def store(project):
    write_contract(project, CHECKS)
    project.run("grade", project.write("a.jsonl", [output("a")]))
    return project.folder / ".vetoline"


async def append_marks(place, **opening):
    async with open_log(place, **opening) as log:
        await log.append(Topic.RESENDS, MARKS)


async def assert_holds_the_marks(place):
    async with open_log(place) as log:
        ((partition, end),) = (await log.ends(Topic.RESENDS)).items()
        assert (end, await records_of(log, Topic.RESENDS)) == (2, MARKS)
        found = [await log.record_at(Topic.RESENDS, partition, offset) for offset in (1, 0, 7)]
        assert found == [MARKS[1], MARKS[0], None]


def test_kafka_gives_back_what_was_appended(topics):
    asyncio.run(append_marks(topics.cluster, writing=True))
    asyncio.run(assert_holds_the_marks(topics.cluster))


def test_a_store_and_its_archive_give_back_what_was_appended(project, store):
    asyncio.run(append_marks(store, writing=True))
    project.run("archive", "kept")
    asyncio.run(assert_holds_the_marks(store))
    asyncio.run(assert_holds_the_marks(project.folder / "kept"))


@pytest.mark.parametrize("writing", [True, False])
def test_an_archive_takes_no_write(project, store, writing):
    project.run("archive", "kept")
    with pytest.raises(UserError, match="read-only"):
        asyncio.run(append_marks(project.folder / "kept", writing=writing))
