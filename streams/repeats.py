"""Drops the decisions that Kafka has delivered more than once."""

from collections.abc import Iterable

from .log import Entry


class Repeats:
    """Recognises a redelivered decision in constant memory.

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
