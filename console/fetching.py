"""Reads one case's records from the log, at the offsets that the caches have for them."""

import asyncio
from typing import Any

from ..analytics.case_set import IndexedCase
from ..review.history import History
from ..schemas.topics import Topic
from .visit import Visit


async def history_at(visit: Visit, row: IndexedCase, prompts: bool) -> History:
    """Retention can have removed any of them. The judges' requests come only with `prompts`."""
    log, partition = visit.log, row.decision.partition

    async def records(topic: Topic, offsets: list[int]) -> list[Any]:
        found = [await log.record_at(topic, partition, offset) for offset in offsets]
        return [record for record in found if record and record.case_key == row.case_key]

    decisions, cases, requests = await asyncio.gather(
        records(Topic.DISPOSITIONS, row.decision.offsets),
        records(Topic.CASES, visit.texts.case_offsets(row.number)),
        records(Topic.JUDGE_REQUESTS, visit.texts.request_offsets(row.case_key) if prompts else []),
    )
    by_grader = {(request.grader, request.version): request for request in requests}
    definitions = {(one.name, one.digest): one for one in visit.model.deployments.definitions}
    return History(decisions, next(iter(cases), None), by_grader, definitions)
