"""The reviews that no person has answered, and people's appeals and confirmed misses.

They can be many, so they are kept on disk.
"""

import sqlite3
from typing import NamedTuple

from ...schemas.labels import DISPOSITION, Label
from ...schemas.records import Review
from ...schemas.times import Timestamp
from ...schemas.topics import Topic
from ..log import Log


class Queue(NamedTuple):
    route: str
    cases: int
    oldest: Timestamp


class Queues:
    def __init__(self) -> None:
        # An empty name is a private file that goes when the connection does.
        self._database = sqlite3.connect("")
        self._database.executescript(
            """
            PRAGMA journal_mode = OFF;
            CREATE TABLE waiting (
                case_key TEXT, route TEXT, since TEXT, PRIMARY KEY (case_key, route)
            ) WITHOUT ROWID;
            CREATE TABLE answered (case_key TEXT PRIMARY KEY) WITHOUT ROWID;
            CREATE TABLE marks (
                criterion TEXT, mark TEXT, case_key TEXT, PRIMARY KEY (criterion, mark, case_key)
            ) WITHOUT ROWID;
            """
        )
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
                        self._next[topic][entry.partition] = entry.offset + 1
        if self._database.total_changes != before:
            query = "SELECT route, count(*), min(since) FROM waiting GROUP BY route"
            self.queues = [Queue(*row) for row in self._database.execute(query)]
            query = "SELECT criterion, mark, count(*) FROM marks GROUP BY criterion, mark"
            self.marks = self._database.execute(query).fetchall()

    def close(self) -> None:
        self._database.close()

    def _add_review(self, review: Review) -> None:
        place = (review.case_key, review.route)
        if review.action == "withdraw":
            self._database.execute("DELETE FROM waiting WHERE case_key = ? AND route = ?", place)
        else:
            self._database.execute(
                "INSERT OR IGNORE INTO waiting SELECT ?, ?, ? "
                "WHERE NOT EXISTS (SELECT 1 FROM answered WHERE case_key = ?)",
                (*place, review.decided_at, review.case_key),
            )

    def _add_label(self, label: Label) -> None:
        if label.criterion == DISPOSITION:
            self._database.execute("INSERT OR IGNORE INTO answered VALUES (?)", (label.case_key,))
            self._database.execute("DELETE FROM waiting WHERE case_key = ?", (label.case_key,))
        if label.mark:
            row = (label.criterion, label.mark, label.case_key)
            self._database.execute("INSERT OR IGNORE INTO marks VALUES (?, ?, ?)", row)
