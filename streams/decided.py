"""The last decision of each case, on disk, so that the resolver's memory holds only open cases.

It is a cache of `dispositions`: deleting it costs only the time to read that topic again. So it
forgets a decision when retention takes it from there.
"""

import fcntl
import itertools
import sqlite3
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from ..schemas import codec, times
from ..schemas.erasures import Erased, Erasure
from ..schemas.errors import UserError
from ..schemas.records import Decision, Expiry, GradesRecord, Plan
from ..schemas.times import Timestamp
from ..schemas.topics import Topic
from . import sqlite
from .private_files import make_state_folder

_SCHEMA = """
CREATE TABLE IF NOT EXISTS decided (
    partition INTEGER, case_key TEXT, offset INTEGER, grades_offset INTEGER, expires_at TEXT,
    decision BLOB, UNIQUE (partition, case_key));
CREATE INDEX IF NOT EXISTS by_offset ON decided (partition, offset);
CREATE INDEX IF NOT EXISTS expiring ON decided (partition, expires_at)
    WHERE expires_at IS NOT NULL;
CREATE TABLE IF NOT EXISTS marks (partition INTEGER PRIMARY KEY, next_offset INTEGER, last TEXT);
"""
_FORMAT = 1
_KEYS_A_QUERY = 1000
# Few enough that no case waits long behind them.
_PRUNED_AT_ONCE = 4000
RENEWED_AFTER_S = 3600
_DAMAGE = ("SQLITE_CORRUPT", "SQLITE_NOTADB")


class IndexedTo(NamedTuple):
    """The next offset of `dispositions` to index, and the fingerprint of the record before it."""

    next_offset: int = 0
    last: str = ""


def fingerprint(decision: Decision) -> str:
    """The id and time, which tell this log from an earlier one with the same name and ids."""
    return f"{decision.id}@{decision.decided_at}"


def to_renew(
    records: Iterable[tuple[int, GradesRecord]], decided: Mapping[str, Decision]
) -> list[Decision]:
    """The old decisions of outputs that have come again. The resolver writes each once more, or
    retention could take it the day after it answered for a new output."""
    repeats = {one.case_key: one.at for _, one in records if isinstance(one, Plan)}
    return [
        last
        for key, last in decided.items()
        if key in repeats and times.seconds_between(last.decided_at, repeats[key]) > RENEWED_AFTER_S
    ]


class DecidedIndex:
    def __init__(self, folder: Path, name: str) -> None:
        """Workers that share a folder take a file each."""
        self._erased = Erased()
        # For each partition, the first offset that `dispositions` still holds.
        self.starts: Mapping[int, int] = {}
        make_state_folder(folder)
        for slot in itertools.count():
            self._path = path = folder / f"{name}-{slot}.sqlite"
            path.with_suffix(".lock").touch(mode=0o600)
            self._lock = path.with_suffix(".lock").open("w")
            try:
                fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                self._lock.close()
                continue
            try:
                self._database = _open(path)
            except sqlite3.DatabaseError as error:
                if not _is_damage(error):
                    raise
                self._delete()
                self._database = _open(path)
            return

    @contextmanager
    def deleted_if_damaged(self) -> Iterator[None]:
        """Delete a damaged index when a read finds the damage, or every start would fail on it."""
        try:
            yield
        except sqlite3.DatabaseError as error:
            if not _is_damage(error):
                raise
            self._delete()
            raise UserError(
                f"The index {self._path} was damaged and is deleted. Start again to rebuild it."
            ) from None

    def _delete(self) -> None:
        for ending in ("", "-wal", "-shm"):
            Path(f"{self._path}{ending}").unlink(missing_ok=True)

    def close(self) -> None:
        self._database.close()
        self._lock.close()

    def last_decisions(self, partition: int, case_keys: Collection[str]) -> dict[str, Decision]:
        keys, found = list(case_keys), {}
        for start in range(0, len(keys), _KEYS_A_QUERY):
            some = keys[start : start + _KEYS_A_QUERY]
            rows = self._database.execute(
                "SELECT case_key, decision FROM decided WHERE partition = ? AND +offset >= ? "
                f"AND case_key IN ({','.join('?' * len(some))})",
                (partition, self.starts.get(partition, 0), *some),
            )
            found.update((key, _decode(decision)) for key, decision in rows)
        return found

    def add(
        self,
        partition: int,
        decisions: Sequence[Decision],
        avro: Iterable[bytes],
        offsets: Sequence[int],
    ) -> None:
        """`decisions` are the partition's next records, from where it is indexed."""
        if self._erased:
            avro = (
                self._without_text(d) if self._erased.has_case(d.case_key) else data
                for d, data in zip(decisions, avro, strict=True)
            )
        rows = (
            (partition, d.case_key, n, d.grades_offset, d.override and d.override.expires_at, data)
            for d, data, n in zip(decisions, avro, offsets, strict=True)
        )
        with sqlite.transaction(self._database):
            self._database.executemany(
                "INSERT INTO decided VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET "
                "offset = excluded.offset, grades_offset = excluded.grades_offset, "
                "expires_at = excluded.expires_at, decision = excluded.decision "
                # Not by revision, which starts again when a case's decisions have expired.
                "WHERE excluded.grades_offset >= grades_offset",
                rows,
            )
            mark = (partition, offsets[-1] + 1, fingerprint(decisions[-1]))
            self._database.execute("REPLACE INTO marks VALUES (?, ?, ?)", mark)

    def prune(self) -> None:
        """Delete some of the decisions that are before `starts`."""
        query = (
            "DELETE FROM decided WHERE rowid IN "
            "(SELECT rowid FROM decided WHERE partition = ? AND offset < ? LIMIT ?)"
        )
        left = _PRUNED_AT_ONCE
        for partition, start in self.starts.items():
            if start:
                left -= self._database.execute(query, (partition, start, left)).rowcount

    def erase(self, erasure: Erasure) -> None:
        """Remove the text of its cases, from those indexed now and from any that come."""
        self._erased.add(erasure)
        query = (
            "SELECT rowid, decision FROM decided "
            "WHERE partition IN (SELECT partition FROM marks) AND case_key BETWEEN ? AND ?"
        )
        with sqlite.transaction(self._database):
            for turn in erasure.turns:
                for row, data in self._database.execute(query, (turn, f"{turn}~")).fetchall():
                    update = "UPDATE decided SET decision = ? WHERE rowid = ?"
                    self._database.execute(update, (self._without_text(_decode(data)), row))
        self._database.execute("PRAGMA wal_checkpoint(TRUNCATE)")

    def _without_text(self, decision: Decision) -> bytes:
        return codec.encode(self._erased.applied_to(decision))

    def indexed_to(self, partition: int) -> IndexedTo:
        query = "SELECT next_offset, last FROM marks WHERE partition = ?"
        return IndexedTo(*self._database.execute(query, (partition,)).fetchone() or ())

    def forget(self, partition: int) -> None:
        with sqlite.transaction(self._database):
            self._database.execute("DELETE FROM decided WHERE partition = ?", (partition,))
            self._database.execute("DELETE FROM marks WHERE partition = ?", (partition,))

    def expiries(self, partition: int, now: Timestamp) -> list[Expiry]:
        rows = self._database.execute(
            "SELECT decision FROM decided INDEXED BY expiring "
            "WHERE partition = ? AND expires_at <= ?",
            (partition, now),
        )
        decisions = (_decode(decision) for (decision,) in rows)
        return [Expiry(d.case_key, d.override.id, now) for d in decisions if d.override]


def _decode(data: bytes) -> Decision:
    return codec.decode_from(Topic.DISPOSITIONS, data)


def _is_damage(error: sqlite3.DatabaseError) -> bool:
    return getattr(error, "sqlite_errorname", "").startswith(_DAMAGE)


def _open(path: Path) -> sqlite3.Connection:
    database = sqlite.connect(path, page_bytes=4096)
    # So that an erasure needs no VACUUM, which would stall the resolver.
    database.execute("PRAGMA secure_delete = ON")
    if database.execute("PRAGMA user_version").fetchone() != (_FORMAT,):
        database.executescript(
            "DROP TABLE IF EXISTS marks; DROP TABLE IF EXISTS decided;"
            f"PRAGMA user_version = {_FORMAT}"
        )
    database.executescript(_SCHEMA)
    return database
