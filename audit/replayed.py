"""The decisions that a replay makes of one partition. They wait on disk to be compared."""

from collections.abc import Collection, Iterable, Iterator

import msgspec

from ..analytics.cache import LIST, as_list
from ..schemas.records import Decision, Plan
from .scratch import encode, scratch_database

_SCHEMA = """
CREATE TABLE made (offset INTEGER PRIMARY KEY, case_key TEXT, decision BLOB);
CREATE INDEX by_case ON made (case_key);
CREATE TABLE logged (offset INTEGER PRIMARY KEY);
CREATE TABLE lost (case_key TEXT PRIMARY KEY);
CREATE TABLE repeated (case_key TEXT PRIMARY KEY);
CREATE TABLE firsts (case_key TEXT, received_at TEXT, PRIMARY KEY (case_key, received_at));
"""

_decode = msgspec.json.Decoder(Decision).decode


class ReplayedDecisions:
    """Keyed by the offset of the `grades` record that caused each. A record causes only one."""

    def __init__(self) -> None:
        self._database = scratch_database(_SCHEMA)

    def close(self) -> None:
        self._database.close()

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
        query = "SELECT decision FROM made WHERE offset NOT IN logged AND case_key NOT IN lost"
        return (_decode(decision) for (decision,) in self._database.execute(query))

    def add_firsts(self, logged: Iterable[Decision]) -> None:
        rows = ((one.case_key, one.received_at) for one in logged if one.revision == 1)
        self._database.executemany("INSERT OR IGNORE INTO firsts VALUES (?, ?)", rows)

    def has_first(self, plan: Plan) -> bool:
        """Whether the log has a revision 1 that is about this very arrival of the case."""
        query = "SELECT 1 FROM firsts WHERE case_key = ? AND received_at = ?"
        return bool(self._database.execute(query, (plan.case_key, plan.received_at)).fetchone())

    def mark_repeated(self, case_key: str) -> None:
        self._database.execute("INSERT OR IGNORE INTO repeated VALUES (?)", (case_key,))

    def is_repeated(self, case_key: str) -> bool:
        query = "SELECT 1 FROM repeated WHERE case_key = ?"
        return self._database.execute(query, (case_key,)).fetchone() is not None

    def mark_out_of_reach(self, case_key: str) -> None:
        """Retention took part of this case's history, so its replayed decisions prove nothing."""
        self._database.execute("INSERT OR IGNORE INTO lost VALUES (?)", (case_key,))

    def is_out_of_reach(self, case_key: str) -> bool:
        query = "SELECT 1 FROM lost WHERE case_key = ?"
        return self._database.execute(query, (case_key,)).fetchone() is not None
