"""Sends a person's override, and waits for the revision that it gives."""

import asyncio
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from typing import Any

from msgspec.structs import replace

from ..graders.masking import Masker
from ..schemas import times
from ..schemas.cases import payload_of
from ..schemas.errors import Unreadable, UserError
from ..schemas.jsontext import JsonObject
from ..schemas.overrides import make_override
from ..schemas.records import Decision, Override
from ..schemas.topics import Topic
from ..streams.log import Entry, LastDecisions, Log, OverrideRefused
from ..streams.stages.checks import excerpt_of
from ..streams.tasks import cancel_all
from .history import History, decided_case

_PATIENCE_S = 30


async def override_case(log: Log, wanted: str, fields: JsonObject) -> tuple[Decision, Decision]:
    """The decision before and after. If `wanted` is a decision's id, that must be the last."""
    history, last = await decided_case(log, wanted)
    if any(decision.id == wanted for decision in history.decisions):
        fields = {**fields, "amends": wanted}
    override = override_for(history, history.masker, fields)
    return history.decision, await send_override(log, override, last)


def override_for(history: History, masker: Masker, fields: JsonObject) -> Override:
    """An override of the last decision, unless `fields` name another in `amends`."""
    decision = history.decision
    about = {"case_key": decision.case_key, "amends": decision.id}
    # A case that never went for review has nothing to quote yet.
    if fields.get("to") == "review" and history.case and not decision.excerpt:
        fields = {**fields, "excerpt": excerpt_of(history.case, masker)}
    try:
        override = make_override(about | fields, times.now(), masker.value)
    except Unreadable as problem:
        raise UserError(f"The override was not sent: {problem}.") from None
    return replace(override, content_key=decision.content_key)


async def send_override(log: Log, override: Override, last: LastDecisions) -> Decision:
    """Return the revision once it is in the log, or raise `OverrideRefused`."""
    if _carries(known := last.by_key[override.case_key], override):
        return known
    start, letters_start = {last.partition: last.read_to}, await log.ends(Topic.DEAD_LETTERS)
    await log.revise([override], last)
    decisions = log.read(
        Topic.DISPOSITIONS, partitions=[*start], start=start, containing=override.id, follow=True
    )
    letters = log.read(Topic.DEAD_LETTERS, start=letters_start, follow=True)
    revised = asyncio.create_task(_first(decisions, lambda one: _carries(one, override)))
    refused = asyncio.create_task(_first(letters, lambda x: override.id.encode() in payload_of(x)))
    try:
        done, _ = await asyncio.wait(
            [revised, refused], timeout=_PATIENCE_S, return_when=asyncio.FIRST_COMPLETED
        )
    finally:
        await cancel_all([revised, refused])
    if revised in done:
        return revised.result()
    if refused in done:
        raise OverrideRefused(refused.result().message)
    raise UserError(
        f"The override is on the topic overrides, but no worker has answered in {_PATIENCE_S} s. "
        'It will be applied once "vetoline serve" runs the roles intake and resolver.'
    )


async def _first(reading: AsyncGenerator[list[Entry]], is_wanted: Callable[[Any], bool]) -> Any:
    async with aclosing(reading):
        while True:
            for _, _, record in await anext(reading):
                if is_wanted(record):
                    return record


def _carries(decision: Decision, override: Override) -> bool:
    return decision.override is not None and decision.override.id == override.id
