"""Opens the one case that a person means to override or label."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import NamedTuple

from ...graders.masking import Masker
from ...review.history import History, find_cases, history_of, logged_masker
from ...schemas.errors import UserError
from ...schemas.topics import Topic
from ...streams.desk import Desk, Known, desk_for
from .common import Common

_KEYS_LISTED_MAX = 10


class OneCase(NamedTuple):
    history: History
    known: Known
    masker: Masker
    desk: Desk


@asynccontextmanager
async def one_case(wanted: str, common: Common) -> AsyncIterator[OneCase]:
    async with common.log(writing=True) as log, desk_for(log) as desk:
        ends = await log.ends(Topic.DISPOSITIONS)
        found = await find_cases(log, wanted)
        if len(found) > 1:
            keys = ", ".join(list(found)[:_KEYS_LISTED_MAX])
            raise UserError(
                f'{len(found)} different cases have the id "{wanted}". Name one by its key: '
                f'{keys}. "vetoline explain" shows each.'
            )
        for case_key, partition in found.items():
            history = await history_of(log, case_key, partition)
            if history.decisions and desk:
                known = Known(history.decision, partition, ends[partition])
                yield OneCase(history, known, logged_masker(history.definitions.values()), desk)
                return
    where = f" on Kafka at {common.kafka}" if common.kafka else " in this run of the store"
    raise UserError(
        f'There is no decision for "{wanted}"{where}. Name a decided case by its id or its key.'
    )
