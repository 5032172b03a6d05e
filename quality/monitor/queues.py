"""The cases that wait in each queue, and people's appeals and confirmed misses.

They can be many, so they are kept on disk.
"""

from typing import NamedTuple

import msgspec

from ...policy.queues import answered, queues_of
from ...schemas.labels import Label, without_repeats
from ...schemas.records import Review
from ...schemas.times import Timestamp
from ...schemas.topics import Topic
from ...streams.log import Log
from ...streams.scratch import as_list, encode, scratch_database

_SCHEMA = """
CREATE TABLE routed (
    case_key TEXT, route TEXT, received_at TEXT, decision_id TEXT, disposition TEXT, vetoed INTEGER,
    waits INTEGER, PRIMARY KEY (case_key, route)) WITHOUT ROWID;
CREATE TABLE labels (case_key TEXT, label BLOB);
CREATE INDEX labels_by_case ON labels (case_key);
CREATE TABLE marks (
    criterion TEXT, mark TEXT, case_key TEXT, PRIMARY KEY (criterion, mark, case_key)
) WITHOUT ROWID;
"""
_decode_label = msgspec.json.Decoder(Label).decode


class Queue(NamedTuple):
    route: str
    cases: int
    oldest: Timestamp


class Queues:
    def __init__(self) -> None:
        self._database = scratch_database(_SCHEMA)
        self._next: dict[Topic, dict[int, int]] = {Topic.LABELS: {}, Topic.REVIEWS: {}}
        self.queues: list[Queue] = []
        # How many cases have each mark: the criterion, the mark and the count.
        self.marks: list[tuple[str, str, int]] = []

    async def catch_up(self, log: Log) -> None:
        before = self._database.total_changes
        for topic, add in ((Topic.LABELS, self._add_label), (Topic.REVIEWS, self._add_review)):
            async for entries in log.read(topic, start=dict(self._next[topic])):
                with self._database:
                    for entry in entries:
                        add(entry.record)
                        self._place(entry.record.case_key)
                        self._next[topic][entry.partition] = entry.offset + 1
        if self._database.total_changes != before:
            query = "SELECT route, count(*), min(received_at) FROM routed WHERE waits GROUP BY 1"
            self.queues = [Queue(*row) for row in self._database.execute(query)]
            query = "SELECT criterion, mark, count(*) FROM marks GROUP BY criterion, mark"
            self.marks = self._database.execute(query).fetchall()

    def close(self) -> None:
        self._database.close()

    def _add_review(self, review: Review) -> None:
        place = (review.case_key, review.route)
        if review.action == "withdraw":
            self._database.execute("DELETE FROM routed WHERE case_key = ? AND route = ?", place)
        else:
            row = (
                *place,
                review.received_at,
                review.decision_id,
                review.disposition,
                review.vetoed,
            )
            self._database.execute("REPLACE INTO routed VALUES (?, ?, ?, ?, ?, ?, 1)", row)

    def _add_label(self, label: Label) -> None:
        self._database.execute("INSERT INTO labels VALUES (?, ?)", (label.case_key, encode(label)))
        if label.mark:
            row = (label.criterion, label.mark, label.case_key)
            self._database.execute("INSERT OR IGNORE INTO marks VALUES (?, ?, ?)", row)

    def _place(self, case_key: str) -> None:
        """A revision has a review for each route, so after the last they are all of that one."""
        run, key = self._database.execute, (case_key,)
        query = "SELECT route, decision_id, disposition, vetoed FROM routed WHERE case_key = ?"
        if not (rows := run(query, key).fetchall()):
            return
        _, decision_id, disposition, vetoed = rows[0]
        labels = run("SELECT label FROM labels WHERE case_key = ? ORDER BY rowid", key)
        history = without_repeats(_decode_label(label) for (label,) in labels)
        said = answered(history, decision_id, disposition, vetoed)
        waiting = as_list(queues_of([route for route, *_ in rows], vetoed, *said))
        query = "UPDATE routed SET waits = route IN (SELECT value FROM json_each(?))"
        run(f"{query} WHERE case_key = ?", (waiting, case_key))
