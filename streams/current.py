"""Reads decisions as a report must count them: a repeat never, and a revised case once."""

from collections.abc import AsyncGenerator, Iterable

from ..schemas.records import Decision, Definition
from ..schemas.topics import Topic
from .log import Entry, Log, records_of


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


async def current_decisions(log: Log) -> AsyncGenerator[list[Decision]]:
    """Each case's last revision, in batches. Memory grows only with the revised cases."""
    for partition, end in (await log.ends(Topic.DISPOSITIONS)).items():
        superseded: set[str | None] = set()
        async for entries in log.read(Topic.DISPOSITIONS, partitions=[partition]):
            superseded.update(entry.record.supersedes for entry in entries if entry.offset < end)
        repeats = Repeats()
        async for entries in log.read(Topic.DISPOSITIONS, partitions=[partition]):
            fresh = repeats.dropped_from(entry for entry in entries if entry.offset < end)
            yield [entry.record for entry in fresh if entry.record.id not in superseded]


async def current_policy(log: Log) -> Definition | None:
    """The one that was deployed last."""
    logged = await records_of(log, Topic.POLICIES)
    return next((one for one in reversed(logged) if one.kind == "policy"), None)
