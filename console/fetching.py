"""Reads one case's records from the log, at the offsets that the index has for them."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from functools import partial
from typing import Any

from ..review.history import History
from ..schemas.records import Definition
from ..schemas.topics import Topic
from ..streams.kafka.log import KafkaLog
from ..streams.kafka.picking import KafkaPicker
from ..streams.log import Log, first_from
from .index import Index
from .rows import Row

# The record at a partition and offset of a topic, or None.
Pick = Callable[[Topic, int, int], Awaitable[Any]]


@asynccontextmanager
async def picking_from(log: Log) -> AsyncIterator[Pick]:
    if not isinstance(log, KafkaLog):
        yield partial(_first_at, log)
        return
    picker = KafkaPicker(log)
    try:
        yield picker.pick
    finally:
        await picker.close()


async def history_at(
    pick: Pick,
    index: Index,
    row: Row,
    definitions: dict[tuple[str, str], Definition],
    prompts: bool,
) -> History:
    """Retention can have removed any of them. The judges' requests come only with `prompts`."""

    async def records(topic: Topic) -> list[Any]:
        offsets = index.offsets(topic, row) if prompts or topic is not Topic.JUDGE_REQUESTS else []
        found = [await pick(topic, row.partition, offset) for offset in offsets]
        return [record for record in found if record and record.case_key == row.case_key]

    decisions, cases, requests = await asyncio.gather(
        *map(records, (Topic.DISPOSITIONS, Topic.CASES, Topic.JUDGE_REQUESTS))
    )
    by_grader = {(request.grader, request.version): request for request in requests}
    return History(decisions, next(iter(cases), None), by_grader, definitions)


async def _first_at(log: Log, topic: Topic, partition: int, offset: int) -> Any:
    entry = await first_from(log, topic, partition, offset)
    return entry and entry.record
