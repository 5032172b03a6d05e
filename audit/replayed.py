"""The decisions that a replay makes of one partition. They wait on disk to be compared."""

from collections.abc import Collection, Iterable, Iterator

import msgspec

from ..analytics.cache import LIST, as_list
from ..schemas.records import Decision
from .scratch import Scratch, encode

_SCHEMA = """
CREATE TABLE made (offset INTEGER PRIMARY KEY, case_key TEXT, decision BLOB);
CREATE INDEX by_case ON made (case_key);
CREATE TABLE logged (offset INTEGER PRIMARY KEY);
"""

_decode = msgspec.json.Decoder(Decision).decode


class ReplayedDecisions(Scratch):
    """Keyed by the offset of the `grades` record that caused each. A record causes only one."""

    def __init__(self) -> None:
        super().__init__(_SCHEMA)

    def add(self, decisions: Iterable[Decision]) -> None:
        rows = ((one.grades_offset, one.case_key, encode(one)) for one in decisions)
        self._database.executemany("INSERT INTO made VALUES (?, ?, ?)", rows)

    def last_decisions(self, case_keys: Collection[str]) -> dict[str, Decision]:
        query = f"SELECT case_key, decision FROM made WHERE case_key IN {LIST} ORDER BY offset"
        rows = self._database.execute(query, (as_list(case_keys),))
        return {key: _decode(decision) for key, decision in rows}

    def caused_by(self, offsets: Iterable[int]) -> dict[int, Decision]:
        query = f"SELECT offset, decision FROM made WHERE offset IN {LIST}"
        rows = self._database.execute(query, (as_list([*offsets]),))
        return {offset: _decode(decision) for offset, decision in rows}

    def mark_logged(self, offset: int) -> bool:
        """Note that the log has this decision too. Return False if that was noted before."""
        query = "INSERT OR IGNORE INTO logged VALUES (?)"
        return self._database.execute(query, (offset,)).rowcount > 0

    def is_any_logged(self, case_key: str) -> bool:
        query = "SELECT 1 FROM made JOIN logged USING (offset) WHERE case_key = ?"
        return self._database.execute(query, (case_key,)).fetchone() is not None

    def not_logged(self) -> Iterator[Decision]:
        query = "SELECT decision FROM made WHERE offset NOT IN logged"
        return (_decode(decision) for (decision,) in self._database.execute(query))
