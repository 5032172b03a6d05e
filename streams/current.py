"""Reads decisions as a report must count them: a repeat never, and a revised case once."""

from collections.abc import AsyncGenerator, Iterable, Mapping
from contextlib import closing

from ..schemas.records import Decision
from ..schemas.topics import Topic
from .log import Entry, Log
from .scratch import Shelf


class Repeats:
    """Knows a redelivered decision in constant memory.

    A partition's decisions are made in the order of `grades`, one at most for each record, so
    one whose `grades_offset` is no higher than an earlier one's has been seen before.
    """

    def __init__(self) -> None:
        self.highest: dict[int, int] = {}

    def dropped_from(self, entries: Iterable[Entry]) -> list[Entry]:
        fresh = []
        for entry in entries:
            if entry.record.grades_offset > self.highest.get(entry.partition, -1):
                self.highest[entry.partition] = entry.record.grades_offset
                fresh.append(entry)
        return fresh


async def current_decisions(
    log: Log, ends: Mapping[int, int] | None = None
) -> AsyncGenerator[list[Decision]]:
    """Each case's last revision before `ends`. Sentinels and replaced cases are left out."""
    ends = await log.ends(Topic.DISPOSITIONS) if ends is None else ends

    async def batches() -> AsyncGenerator[list[Decision]]:
        repeats = Repeats()
        async for entries in log.read(Topic.DISPOSITIONS):
            fresh = repeats.dropped_from(e for e in entries if e.offset < ends.get(e.partition, 0))
            yield [entry.record for entry in fresh if not entry.record.sentinel]

    with closing(Shelf(bool)) as superseded:
        async for decisions in batches():
            superseded.put(
                (key, True) for d in decisions for key in (d.supersedes, d.replaces) if key
            )
        async for decisions in batches():
            old = superseded.get([key for one in decisions for key in (one.id, one.case_key)])
            yield [
                one
                for one in decisions
                if not (one.replaced_by or old.keys() & {one.id, one.case_key})
            ]
