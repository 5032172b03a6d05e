"""Working state on disk, so that a pass over the whole log needs no memory for it."""

import sqlite3
from collections.abc import Collection, Iterable, Iterator
from typing import Generic, TypeVar

import msgspec

from ..analytics.cache import LIST, as_list

T = TypeVar("T")

encode = msgspec.json.Encoder().encode


def scratch_database(schema: str) -> sqlite3.Connection:
    # An empty name is a private file that goes when the connection does.
    database = sqlite3.connect("")
    database.executescript(f"PRAGMA journal_mode = OFF; PRAGMA cache_size = -16384; {schema}")
    return database


class DiskMap(Generic[T]):
    """A dictionary in a temporary file."""

    def __init__(self, kind: type[T]) -> None:
        self._decode = msgspec.json.Decoder(kind).decode
        self._database = scratch_database("CREATE TABLE entries (key TEXT UNIQUE, value BLOB)")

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

    def close(self) -> None:
        self._database.close()
