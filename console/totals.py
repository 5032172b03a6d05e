"""Counts of cases by tag, period and disposition, kept as they come, so that no page scans them."""

import sqlite3
from collections import defaultdict
from collections.abc import Iterable

from ..analytics.summary import Count
from .standing import EVERY_CASE, HIDDEN, Standing, Tag

MINUTE_S, HOUR_S, DAY_S = 60, 3600, 86_400
# The span of the one period that holds every case.
ALWAYS = 0

# A slice such as a user's id must not grow the totals without end. It can still be filtered on.
SLICE_VALUES_MAX = 50
_SLICE_NAMES_MAX = 20

_SCHEMA = """CREATE TABLE IF NOT EXISTS totals (
    span INTEGER, kind TEXT, start INTEGER, value TEXT, disposition TEXT,
    cases INTEGER, weight REAL,
    PRIMARY KEY (span, kind, start, value, disposition)) WITHOUT ROWID"""
_ADD = """INSERT INTO totals VALUES (?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE
    SET cases = cases + excluded.cases, weight = weight + excluded.weight"""

ByDisposition = dict[str, Count]


class Totals:
    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database
        database.execute(_SCHEMA)
        self._slices: dict[str, set[str]] = {}
        query = f"SELECT value FROM totals WHERE span = {ALWAYS} AND kind = 'slice'"
        for (value,) in database.execute(query):
            self._admits(value)

    def add(self, changes: Iterable[tuple[Standing, int, int, float]]) -> None:
        """Each is a standing, a time, a number of cases and their weight; negative to take back."""
        alike: dict[tuple[Standing, int], Count] = defaultdict(Count)
        for standing, at_s, cases, weight in changes:
            _add(alike[standing, at_s - at_s % MINUTE_S], cases, weight)
        sums: dict[tuple[int, str, int, str, str], Count] = defaultdict(Count)
        for (standing, at_s), count in alike.items():
            disposition = HIDDEN if standing.sealed else standing.disposition
            for tag in standing.tags():
                if tag.kind == "slice" and not self._admits(tag.value):
                    continue
                for span in (ALWAYS, DAY_S, HOUR_S, MINUTE_S)[: 4 if tag == EVERY_CASE else 3]:
                    key = (span, tag.kind, period_start(at_s, span), tag.value, disposition)
                    _add(sums[key], count.cases, count.weight)
        self._database.executemany(_ADD, [(*key, c.cases, c.weight) for key, c in sums.items()])

    def of(self, kind: str, span: int = ALWAYS, since_s: int = 0) -> dict[str, ByDisposition]:
        """For each value of this kind of tag that has cases."""
        return self._grouped("value", span, kind, since_s)

    def cases(self, kind: str) -> dict[str, int]:
        return {value: whole(counts).cases for value, counts in self.of(kind).items()}

    def over_time(self, width_s: int, since_s: int) -> dict[int, ByDisposition]:
        """By the start of each period, whose width is a whole number of minutes."""
        span = next(span for span in (DAY_S, HOUR_S, MINUTE_S) if width_s % span == 0)
        return self._grouped(f"start - start % {width_s}", span, EVERY_CASE.kind, since_s)

    def _grouped(self, by: str, span: int, kind: str, since_s: int) -> dict:
        rows = self._database.execute(
            f"SELECT {by}, disposition, sum(cases), sum(weight) FROM totals "
            "WHERE span = ? AND kind = ? AND start >= ? GROUP BY 1, 2 HAVING sum(cases) > 0",
            (span, kind, since_s),
        )
        groups: dict[object, ByDisposition] = {}
        for group, disposition, cases, weight in rows:
            groups.setdefault(group, {})[disposition] = Count(cases, weight)
        return groups

    def has_all(self, tag: Tag) -> bool:
        """Whether this tag's cases are counted here."""
        name = tag.value.partition("=")[0]
        return tag.kind != "slice" or tag.value in self._slices.get(name, ())

    def _admits(self, value: str) -> bool:
        name = value.partition("=")[0]
        if name not in self._slices and len(self._slices) == _SLICE_NAMES_MAX:
            return False
        values = self._slices.setdefault(name, set())
        if len(values) < SLICE_VALUES_MAX:
            values.add(value)
        return value in values


def period_start(at_s: int, span: int) -> int:
    return 0 if span == ALWAYS else at_s - at_s % span


def whole(counts: ByDisposition, *, but: str | None = None) -> Count:
    kept = [count for name, count in counts.items() if name != but]
    return Count(sum(count.cases for count in kept), sum(count.weight for count in kept))


def _add(count: Count, cases: int, weight: float) -> None:
    count.cases += cases
    count.weight += weight
