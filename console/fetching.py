"""Reads one case's records from the log, at the offsets that the index has for them."""

import asyncio
from contextlib import aclosing
from typing import Any

from ..schemas.topics import Topic
from ..streams.history import History
from ..streams.log import Log
from .following import Source
from .index import Index
from .rows import Row


async def history_at(source: Source, index: Index, row: Row, prompts: bool = False) -> History:
    """Retention can have removed any of them. The judges' requests come only with `prompts`."""

    async def records(topic: Topic) -> list[Any]:
        offsets = index.offsets(topic, row) if prompts or topic is not Topic.JUDGE_REQUESTS else []
        found = await asyncio.gather(*(_at(source.log, topic, row.partition, o) for o in offsets))
        return [record for record in found if record and record.case_key == row.case_key]

    decisions, cases, requests = await asyncio.gather(
        *map(records, (Topic.DISPOSITIONS, Topic.CASES, Topic.JUDGE_REQUESTS))
    )
    by_grader = {(request.grader, request.version): request for request in requests}
    return History(decisions, next(iter(cases), None), by_grader, source.definitions)


async def _at(log: Log, topic: Topic, partition: int, offset: int) -> Any:
    async with aclosing(log.read(topic, partitions=[partition], start={partition: offset})) as read:
        entries = await anext(read, [])
    return entries[0].record if entries else None
