"""The requests in Batch input files, kept on disk until their outputs come."""

import sqlite3

from ...schemas import jsontext
from ...schemas.errors import UserError
from ...schemas.jsontext import Json


class BatchRequests:
    def __init__(self) -> None:
        # An empty name gives a private file that SQLite deletes on closing.
        self._db = sqlite3.connect("", check_same_thread=False)
        self._db.execute("CREATE TABLE request (id TEXT PRIMARY KEY, body BLOB, answered INT)")

    def add(self, custom_id: str, request: Json, position: str) -> None:
        body = jsontext.dumps(request)
        self._db.execute("INSERT OR IGNORE INTO request VALUES (?, ?, 0)", (custom_id, body))
        (kept,) = self._db.execute("SELECT body FROM request WHERE id = ?", (custom_id,)).fetchone()
        if kept != body:
            raise UserError(
                f"{position}: another Batch request has this custom_id, so outputs cannot be "
                "joined to their prompts. Give one batch at a time."
            )

    def take(self, custom_id: str) -> Json:
        """The body of the request with this id, or None."""
        self._db.execute("UPDATE request SET answered = 1 WHERE id = ?", (custom_id,))
        row = self._db.execute("SELECT body FROM request WHERE id = ?", (custom_id,)).fetchone()
        return jsontext.loads(row[0]) if row else None

    def count_unanswered(self) -> int:
        return self._db.execute("SELECT count(*) FROM request WHERE NOT answered").fetchone()[0]

    def close(self) -> None:
        self._db.close()
