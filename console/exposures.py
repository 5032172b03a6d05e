"""Which reviewers have been shown a blinded veto, and so can no longer label it blind.

The log does not record this, so unlike the caches it cannot be rebuilt.
"""

from collections.abc import Collection
from pathlib import Path

from ..streams import sqlite


class Exposures:
    def __init__(self, path: Path) -> None:
        self._database = sqlite.connect(path)
        self._database.execute(
            "CREATE TABLE IF NOT EXISTS shown (case_key, reviewer, UNIQUE (case_key, reviewer))"
        )

    def close(self) -> None:
        self._database.close()

    def add(self, case_keys: Collection[str], reviewer: str | None) -> None:
        """A reviewer who gave no name could be anyone."""
        rows = [(case_key, reviewer or "") for case_key in case_keys]
        self._database.executemany("INSERT OR IGNORE INTO shown VALUES (?, ?)", rows)

    def has(self, case_key: str, reviewer: str) -> bool:
        query = "SELECT 1 FROM shown WHERE case_key = ? AND reviewer IN (?, '')"
        return bool(self._database.execute(query, (case_key, reviewer)).fetchone())
