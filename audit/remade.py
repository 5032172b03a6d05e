"""The decisions that a replay has made of one partition, on disk until they are compared."""

from collections.abc import Collection, Iterable, Iterator

import msgspec

from ..schemas.records import Decision
from ..streams.scratch import as_list, encode, scratch_database

_SCHEMA = """
CREATE TABLE made (offset INTEGER PRIMARY KEY, case_key TEXT, decision BLOB);
CREATE INDEX by_case ON made (case_key);
CREATE TABLE met (offset INTEGER PRIMARY KEY);
CREATE TABLE lost (case_key TEXT PRIMARY KEY);
"""
_ANY_OF = "IN (SELECT value FROM json_each(?))"

_decode = msgspec.json.Decoder(Decision).decode


class Remade:
    """A decision is known by the offset of its cause: a record causes one at most."""

    def __init__(self) -> None:
        self._database = scratch_database(_SCHEMA)

    def close(self) -> None:
        self._database.close()

    def add(self, decisions: Iterable[Decision]) -> None:
        rows = ((one.grades_offset, one.case_key, encode(one)) for one in decisions)
        self._database.executemany("INSERT INTO made VALUES (?, ?, ?)", rows)

    def last_decisions(self, case_keys: Collection[str]) -> dict[str, Decision]:
        query = f"SELECT case_key, decision FROM made WHERE case_key {_ANY_OF} ORDER BY offset"
        rows = self._database.execute(query, (as_list(case_keys),))
        return {key: _decode(decision) for key, decision in rows}

    def caused_by(self, offsets: Iterable[int]) -> dict[int, Decision]:
        query = f"SELECT offset, decision FROM made WHERE offset {_ANY_OF}"
        rows = self._database.execute(query, (as_list(offsets),))
        return {offset: _decode(decision) for offset, decision in rows}

    def meet(self, offset: int) -> bool:
        """Note that the log has this decision too. False if that was known."""
        return (
            self._database.execute("INSERT OR IGNORE INTO met VALUES (?)", (offset,)).rowcount > 0
        )

    def has_met(self, case_key: str) -> bool:
        query = "SELECT 1 FROM made JOIN met USING (offset) WHERE case_key = ?"
        return self._database.execute(query, (case_key,)).fetchone() is not None

    def unmet(self) -> Iterator[Decision]:
        query = "SELECT decision FROM made WHERE offset NOT IN met AND case_key NOT IN lost"
        return (_decode(decision) for (decision,) in self._database.execute(query))

    def lose(self, case_key: str) -> None:
        """Part of this case's history is gone, so what was made of the rest means nothing."""
        self._database.execute("INSERT OR IGNORE INTO lost VALUES (?)", (case_key,))

    def is_lost(self, case_key: str) -> bool:
        query = "SELECT 1 FROM lost WHERE case_key = ?"
        return self._database.execute(query, (case_key,)).fetchone() is not None
