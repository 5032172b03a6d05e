"""Working state on disk, so that a pass over the whole log needs no memory for it."""

import sqlite3
from collections.abc import Collection, Iterable, Iterator
from typing import Generic, TypeVar

import msgspec

T = TypeVar("T")

encode = msgspec.json.Encoder().encode


def scratch_database(schema: str) -> sqlite3.Connection:
    # An empty name is a private file that goes when the connection does.
    database = sqlite3.connect("")
    database.executescript(f"PRAGMA journal_mode = OFF; PRAGMA cache_size = -16384; {schema}")
    return database


def as_list(values: Iterable[str | int]) -> str:
    """The argument for `IN (SELECT value FROM json_each(?))`, which takes any number."""
    return encode(list(values)).decode()


class Shelf(Generic[T]):
    """Values of one type, by key."""

    def __init__(self, kind: type[T]) -> None:
        self._decode = msgspec.json.Decoder(kind).decode
        self._database = scratch_database("CREATE TABLE shelf (key TEXT UNIQUE, value BLOB)")

    def __len__(self) -> int:
        return self._database.execute("SELECT count(*) FROM shelf").fetchone()[0]

    def put(self, pairs: Iterable[tuple[str, T]]) -> None:
        rows = ((key, encode(value)) for key, value in pairs)
        self._database.executemany("REPLACE INTO shelf VALUES (?, ?)", rows)

    def get(self, keys: Collection[str]) -> dict[str, T]:
        query = "SELECT * FROM shelf WHERE key IN (SELECT value FROM json_each(?))"
        rows = self._database.execute(query, (as_list(keys),))
        return {key: self._decode(value) for key, value in rows}

    def take(self, keys: Collection[str]) -> dict[str, T]:
        found = self.get(keys)
        self._database.executemany("DELETE FROM shelf WHERE key = ?", ((key,) for key in found))
        return found

    def values(self) -> Iterator[T]:
        return (self._decode(value) for _, value in self._database.execute("SELECT * FROM shelf"))

    def close(self) -> None:
        self._database.close()
