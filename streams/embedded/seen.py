"""The cases that one run has met, kept on disk so that memory does not grow with its input."""

import sqlite3
from collections.abc import Sequence
from itertools import repeat
from typing import NamedTuple

from ...schemas.records import Case


class ReusedId(NamedTuple):
    """The id of two different outputs, and the place of each in the input."""

    id: str
    first: str
    again: str


class Sifted(NamedTuple):
    fresh: list[Case]
    reused_ids: list[ReusedId]


class Seen:
    def __init__(self) -> None:
        # An empty name is a private file that goes when the connection does.
        self._database = sqlite3.connect("")
        self._database.executescript(
            """
            PRAGMA journal_mode = OFF;
            PRAGMA cache_size = -32768;
            CREATE TABLE ids (hash INTEGER PRIMARY KEY, number, case_key, content_key, place);
            CREATE TABLE reuses (case_key TEXT PRIMARY KEY) WITHOUT ROWID;
            """
        )
        self._count = 0

    def sift(self, cases: list[Case], places: Sequence[str] = ()) -> Sifted:
        """Drop the repeats. A batch whose ids are all new takes no lookup.

        An id stands as its hash, which SQLite finds faster. Ids that collide are still told
        apart, by their cases' keys.
        """
        numbers = range(self._count, self._count + len(cases))
        self._count = numbers.stop
        rows = [
            (hash(case.id), number, case.case_key, case.content_key, place)
            for case, number, place in zip(cases, numbers, places or repeat(""), strict=False)
        ]
        added = self._database.executemany("INSERT OR IGNORE INTO ids VALUES (?, ?, ?, ?, ?)", rows)
        if added.rowcount == len(cases):
            return Sifted(cases, [])
        fresh, reused = [], []
        for case, (hashed, number, *_, place) in zip(cases, rows, strict=True):
            first = self._database.execute("SELECT * FROM ids WHERE hash = ?", (hashed,)).fetchone()
            _, first_number, case_key, content_key, first_place = first
            if first_number != number:
                if case_key == case.case_key or not self._is_new_reuse(case):
                    continue
                # The same output in other slices is another case, but no mistake.
                if content_key != case.content_key:
                    reused.append(ReusedId(case.id, first_place, place))
            fresh.append(case)
        return Sifted(fresh, reused)

    def close(self) -> None:
        self._database.close()

    def _is_new_reuse(self, case: Case) -> bool:
        query = "INSERT OR IGNORE INTO reuses VALUES (?)"
        return self._database.execute(query, (case.case_key,)).rowcount == 1
