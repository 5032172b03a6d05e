"""The cases that one run has met, kept on disk so that memory does not grow with its input."""

import sqlite3
from collections.abc import Sequence
from itertools import repeat
from typing import NamedTuple

from ...schemas.jsontext import as_text, loads
from ...schemas.records import Case
from ..batching import lines_of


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
        # `ids` is written all over, so its rows are small, and the rest is in a row of `batches`.
        self._database.executescript(
            """
            PRAGMA journal_mode = OFF;
            PRAGMA cache_size = -32768;
            CREATE TABLE ids (hash INTEGER PRIMARY KEY, number INTEGER);
            CREATE TABLE batches (first_number INTEGER PRIMARY KEY, lines BLOB);
            CREATE TABLE reuses (case_key TEXT PRIMARY KEY) WITHOUT ROWID;
            """
        )
        self._count = 0

    def sift(self, cases: list[Case], places: Sequence[str] = ()) -> Sifted:
        """Drop the repeats. A batch whose ids are all new takes no lookup.

        An id stands as its hash, which SQLite finds faster. Ids that collide are still told
        apart, by their cases' keys.
        """
        start, self._count = self._count, self._count + len(cases)
        met = [
            (case.case_key, case.content_key, place)
            for case, place in zip(cases, places or repeat(""), strict=False)
        ]
        self._database.execute("REPLACE INTO batches VALUES (?, ?)", (start, lines_of(met)))
        hashes = as_text([hash(case.id) for case in cases])
        query = "INSERT OR IGNORE INTO ids SELECT value, ? + key FROM json_each(?)"
        if self._database.execute(query, (start, hashes)).rowcount == len(cases):
            return Sifted(cases, [])
        fresh, reused = [], []
        for number, (case, (*_, place)) in enumerate(zip(cases, met, strict=True), start):
            if earlier := self._met_before(case.id, number):
                case_key, content_key, first_place = earlier
                if case_key == case.case_key or not self._is_new_reuse(case):
                    continue
                # The same output in other slices is another case, but no mistake.
                if content_key != case.content_key:
                    reused.append(ReusedId(case.id, first_place, place))
            fresh.append(case)
        return Sifted(fresh, reused)

    def close(self) -> None:
        self._database.close()

    def _met_before(self, case_id: str, number: int) -> list[str] | None:
        """The keys and the place of the first case with this id, unless that is case `number`."""
        query = "SELECT number FROM ids WHERE hash = ?"
        (first,) = self._database.execute(query, (hash(case_id),)).fetchone()
        if first == number:
            return None
        query = "SELECT * FROM batches WHERE first_number <= ? ORDER BY first_number DESC LIMIT 1"
        start, lines = self._database.execute(query, (first,)).fetchone()
        return loads(lines.split(b"\n")[first - start])

    def _is_new_reuse(self, case: Case) -> bool:
        query = "INSERT OR IGNORE INTO reuses VALUES (?)"
        return self._database.execute(query, (case.case_key,)).rowcount == 1
