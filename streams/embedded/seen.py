"""The cases that one run has met, kept on disk so that memory does not grow with its input."""

import sqlite3
from collections.abc import Sequence
from typing import NamedTuple

from ...schemas.records import Case


class Sifted(NamedTuple):
    fresh: list[Case]
    # The ids of fresh cases that an earlier case, with other content, had too.
    reused_ids: list[str]


class Seen:
    def __init__(self) -> None:
        # An empty name is a private file that goes when the connection does.
        self._database = sqlite3.connect("")
        self._database.executescript(
            """
            PRAGMA journal_mode = OFF;
            PRAGMA cache_size = -32768;
            CREATE TABLE ids (id TEXT PRIMARY KEY, case_key TEXT) WITHOUT ROWID;
            CREATE TABLE reuses (case_key TEXT PRIMARY KEY) WITHOUT ROWID;
            """
        )

    def sift(self, cases: Sequence[Case]) -> Sifted:
        """Drop the repeats. Most ids are new, and those take one lookup for the whole batch."""
        query = f"SELECT * FROM ids WHERE id IN ({','.join('?' * len(cases))})"
        first_keys = dict(self._database.execute(query, [case.id for case in cases]))
        sifted, new_ids = Sifted([], []), []
        for case in cases:
            if case.id not in first_keys:
                first_keys[case.id] = case.case_key
                new_ids.append((case.id, case.case_key))
            elif first_keys[case.id] != case.case_key and self._is_new_reuse(case):
                sifted.reused_ids.append(case.id)
            else:
                continue
            sifted.fresh.append(case)
        self._database.executemany("INSERT INTO ids VALUES (?, ?)", new_ids)
        return sifted

    def close(self) -> None:
        self._database.close()

    def _is_new_reuse(self, case: Case) -> bool:
        query = "INSERT OR IGNORE INTO reuses VALUES (?)"
        return self._database.execute(query, (case.case_key,)).rowcount == 1
