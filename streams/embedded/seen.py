"""The cases that one run has met, kept on disk so that memory does not grow with its input."""

import sqlite3
from collections.abc import Sequence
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
            CREATE TABLE ids (id TEXT PRIMARY KEY, case_key, content_key, place) WITHOUT ROWID;
            CREATE TABLE reuses (case_key TEXT PRIMARY KEY) WITHOUT ROWID;
            """
        )

    def sift(self, cases: Sequence[Case], places: Sequence[str] = ()) -> Sifted:
        """Drop the repeats. Most ids are new, and those take one lookup for the whole batch."""
        query = f"SELECT * FROM ids WHERE id IN ({','.join('?' * len(cases))})"
        firsts = {row[0]: row for row in self._database.execute(query, [one.id for one in cases])}
        sifted, new_ids = Sifted([], []), []
        for case, place in zip(cases, places or [""] * len(cases), strict=True):
            if case.id not in firsts:
                firsts[case.id] = (case.id, case.case_key, case.content_key, place)
                new_ids.append(firsts[case.id])
            else:
                _, case_key, content_key, first_place = firsts[case.id]
                if case_key == case.case_key or not self._is_new_reuse(case):
                    continue
                # The same output in other slices is another case, but no mistake.
                if content_key != case.content_key:
                    sifted.reused_ids.append(ReusedId(case.id, first_place, place))
            sifted.fresh.append(case)
        self._database.executemany("INSERT INTO ids VALUES (?, ?, ?, ?)", new_ids)
        return sifted

    def close(self) -> None:
        self._database.close()

    def _is_new_reuse(self, case: Case) -> bool:
        query = "INSERT OR IGNORE INTO reuses VALUES (?)"
        return self._database.execute(query, (case.case_key,)).rowcount == 1
