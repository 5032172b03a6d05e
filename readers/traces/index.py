"""The spans and receipts of recent traces, on disk, so that memory does not grow with them."""

import sqlite3
from collections.abc import Iterable, Iterator

import msgspec

from ...schemas.spans import Receipt, Span
from ...schemas.times import Timestamp

_SCHEMA = """
PRAGMA journal_mode = OFF;
PRAGMA page_size = 16384;
CREATE TABLE spans (offset INTEGER PRIMARY KEY, trace_id TEXT, step BLOB);
CREATE INDEX by_trace ON spans (trace_id);
CREATE TABLE receipts (
    trace_id TEXT, end_offset INTEGER, first_offset INTEGER, first_closed_at TEXT, receipt BLOB,
    PRIMARY KEY (trace_id, end_offset)) WITHOUT ROWID;
"""

_encode = msgspec.json.Encoder().encode
_decode = msgspec.json.Decoder(Receipt).decode


class SpanIndex:
    """For one partition of `spans`, or for the files of one command."""

    def __init__(self) -> None:
        # An empty name is a private file that goes when the connection does.
        self._database = sqlite3.connect("", check_same_thread=False)
        self._database.executescript(_SCHEMA)

    def close(self) -> None:
        self._database.close()

    def add(self, spans: Iterable[tuple[int, Span]]) -> None:
        rows = ((offset, span.trace_id, span.step.encode()) for offset, span in spans)
        self._database.executemany("INSERT OR IGNORE INTO spans VALUES (?, ?, ?)", rows)

    def steps(self, trace_id: str, offsets: range) -> Iterator[bytes]:
        query = "SELECT step FROM spans WHERE trace_id = ? AND offset >= ? AND offset < ?"
        found = self._database.execute(query, (trace_id, offsets.start, offsets.stop))
        return (step for (step,) in found)

    def count(self, trace_id: str, offsets: range) -> int:
        query = "SELECT count(*) FROM spans WHERE trace_id = ? AND offset >= ? AND offset < ?"
        return self._database.execute(query, (trace_id, offsets.start, offsets.stop)).fetchone()[0]

    def traces(self) -> Iterator[tuple[str, Iterator[bytes]]]:
        """Each trace's id and steps, in the order of their first spans."""
        query = "SELECT trace_id FROM spans GROUP BY trace_id ORDER BY min(offset)"
        for (trace_id,) in self._database.execute(query):
            yield trace_id, self.steps(trace_id, range(2**62))

    def keep(self, receipts: Iterable[Receipt]) -> None:
        rows = (
            (one.trace_id, one.end_offset, one.first_offset, one.first_closed_at, _encode(one))
            for one in receipts
        )
        self._database.executemany("REPLACE INTO receipts VALUES (?, ?, ?, ?, ?)", rows)

    def receipt(self, trace_id: str, up_to: int) -> Receipt | None:
        """That of the trace's last closing at or before this offset."""
        row = self._database.execute(
            "SELECT receipt FROM receipts WHERE trace_id = ? AND end_offset <= ? "
            "ORDER BY end_offset DESC LIMIT 1",
            (trace_id, up_to),
        ).fetchone()
        return _decode(row[0]) if row else None

    def forget(self, closed_before: Timestamp, needed_from: int) -> None:
        """Remove the traces that closed before this time, but no span from this offset on."""
        execute = self._database.execute
        query = "DELETE FROM receipts WHERE first_closed_at < ? AND end_offset < ?"
        execute(query, (closed_before, needed_from))
        (kept_from,) = execute("SELECT min(first_offset) FROM receipts").fetchone()
        first = needed_from if kept_from is None else min(kept_from, needed_from)
        execute("DELETE FROM spans WHERE offset < ?", (first,))
