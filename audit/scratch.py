"""Working state on disk, so that a pass over the whole log needs no memory for it."""

import sqlite3
import weakref
from collections.abc import Collection, Iterable, Iterator
from typing import Generic, TypeVar

import msgspec

from ..analytics.cache import LIST, as_list

T = TypeVar("T")

encode = msgspec.json.Encoder().encode


class Scratch:
    """A private SQLite file, which goes when this object does."""

    def __init__(self, schema: str) -> None:
        # An empty name makes a temporary file. Any thread may collect the object, and so close it.
        self._database = database = sqlite3.connect("", check_same_thread=False)
        database.executescript(f"PRAGMA journal_mode = OFF; PRAGMA cache_size = -16384; {schema}")
        weakref.finalize(self, database.close)


class DiskSet(Scratch):
    def __init__(self) -> None:
        super().__init__("CREATE TABLE keys (key TEXT PRIMARY KEY) WITHOUT ROWID")

    def __len__(self) -> int:
        return self._database.execute("SELECT count(*) FROM keys").fetchone()[0]

    def __contains__(self, key: str) -> bool:
        return bool(self._database.execute("SELECT 1 FROM keys WHERE key = ?", (key,)).fetchone())

    def add(self, key: str) -> bool:
        """Return whether the key is new."""
        return self._database.execute("INSERT OR IGNORE INTO keys VALUES (?)", (key,)).rowcount > 0

    def discard(self, key: str) -> None:
        self._database.execute("DELETE FROM keys WHERE key = ?", (key,))


class DiskMap(Scratch, Generic[T]):
    def __init__(self, kind: type[T]) -> None:
        super().__init__("CREATE TABLE entries (key TEXT UNIQUE, value BLOB)")
        self._decode = msgspec.json.Decoder(kind).decode

    def __len__(self) -> int:
        return self._database.execute("SELECT count(*) FROM entries").fetchone()[0]

    def put(self, pairs: Iterable[tuple[str, T]]) -> None:
        rows = ((key, encode(value)) for key, value in pairs)
        self._database.executemany("REPLACE INTO entries VALUES (?, ?)", rows)

    def get(self, keys: Collection[str]) -> dict[str, T]:
        query = f"SELECT * FROM entries WHERE key IN {LIST}"
        rows = self._database.execute(query, (as_list(keys),))
        return {key: self._decode(value) for key, value in rows}

    def pop(self, keys: Collection[str]) -> dict[str, T]:
        found = self.get(keys)
        self._database.executemany("DELETE FROM entries WHERE key = ?", ((key,) for key in found))
        return found

    def values(self) -> Iterator[T]:
        return (self._decode(value) for _, value in self._database.execute("SELECT * FROM entries"))
