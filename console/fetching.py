"""Reads one case's records from the log, at the offsets that the index has for them."""

import asyncio
from typing import Any

from ..review.history import History
from ..schemas.records import Definition
from ..schemas.topics import Topic
from ..streams.log import Log
from .index import Index
from .rows import Row


async def history_at(
    log: Log,
    index: Index,
    row: Row,
    definitions: dict[tuple[str, str], Definition],
    prompts: bool,
) -> History:
    """Retention can have removed any of them. The judges' requests come only with `prompts`."""

    async def records(topic: Topic) -> list[Any]:
        offsets = index.offsets(topic, row) if prompts or topic is not Topic.JUDGE_REQUESTS else []
        found = [await log.record_at(topic, row.partition, offset) for offset in offsets]
        return [record for record in found if record and record.case_key == row.case_key]

    decisions, cases, requests = await asyncio.gather(
        *map(records, (Topic.DISPOSITIONS, Topic.CASES, Topic.JUDGE_REQUESTS))
    )
    by_grader = {(request.grader, request.version): request for request in requests}
    return History(decisions, next(iter(cases), None), by_grader, definitions)
