"""A SQLite file that is filled from a log, and remembers how far it has read.

Invariants:
- Rows and the position that covers them are one transaction, so a killed update loses only work.
- Only the holder of the folder's lock writes, so several processes can share the file.
- The last record read from each partition is read again before any new one. If it differs, the
  file is emptied and filled again.
- The rows of records that retention has removed go before any new record is read.
"""

import asyncio
import fcntl
import os
import sqlite3
from collections.abc import (
    AsyncGenerator,
    AsyncIterator,
    Awaitable,
    Callable,
    Collection,
    Iterator,
    Mapping,
    Sequence,
)
from contextlib import aclosing, asynccontextmanager, closing, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import msgspec

from ..schemas.errors import UserError
from ..schemas.jsontext import digest_bytes
from ..schemas.topics import Topic
from ..streams import sqlite
from ..streams.log import Entry, Log
from ..streams.private_files import make_private_folder

# Told how many records an update has read so far.
OnProgress = Callable[[int], None]
# By partition, the offsets that a topic holds.
Extent = Mapping[int, range]
# Told the first offset that is left, for each partition from which retention has removed more.
Expire = Callable[[Mapping[int, int]], None]

# `IN {LIST}` takes any number of values, as one argument made by `as_list`.
LIST = "(SELECT value FROM json_each(?))"

_SCHEMA = """
CREATE TABLE notes (name TEXT PRIMARY KEY, value);
CREATE TABLE positions (
    topic, partition, start, stop, last_offset, last_digest, PRIMARY KEY (topic, partition));
"""
FOLDER_NAME = "read-model"
_FILE_NAME = "cache.sqlite"
_LOCK_WAIT_S = 0.05
# The event loop waits for a batch, so batches are small. Commits rewrite whole pages of each
# index, so they are rare.
_BATCH_RECORDS = 500
_COMMIT_RECORDS = 50_000
_encode = msgspec.json.Encoder().encode


class _Diverged(UserError):
    def __init__(self) -> None:
        super().__init__("The log no longer holds what was read from it. Try again.")


class _ReadPosition(NamedTuple):
    start: int
    stop: int
    last_offset: int | None = None
    last_digest: str | None = None

    def from_start(self, start: int) -> "_ReadPosition":
        if self.last_offset is not None and self.last_offset >= start:
            return self._replace(start=start)
        return _ReadPosition(start, max(start, self.stop))


def as_list(values: Collection[str | int]) -> str:
    return _encode(list(values)).decode()


def by_partition(offsets: Mapping[int, int]) -> str:
    """SQL for the offset of a row's `partition`, so that one scan serves all partitions."""
    cases = " ".join(f"WHEN {partition} THEN {offset}" for partition, offset in offsets.items())
    return f"CASE partition {cases} END"


@contextmanager
def cache_folder(log: Log, folder: Path) -> Iterator[Path]:
    """`folder`, or a temporary one where that is an archive or cannot be written."""
    if not log.is_archive:
        with suppress(OSError):
            sqlite.make_state_folder(folder)
    if not log.is_archive and os.access(folder, os.W_OK):
        yield folder
    else:
        with TemporaryDirectory(prefix="vetoline-") as temporary:
            yield Path(temporary)


async def empty_caches(folder: Path) -> None:
    """Leave no byte of any log in the caches under this folder, even those that are in use."""
    for path in sorted((folder / FOLDER_NAME).rglob(_FILE_NAME)):
        with closing(LogCache(path.parent, _stored_schema(path), memory_mb=8)) as cache:
            async with cache.locked(lambda _: None):
                cache.clear("")
                sqlite.purge(cache.database, path.parent)


def _stored_schema(path: Path) -> str:
    """Kept as it is, so that a process that has the file open finds its tables."""
    with suppress(sqlite3.DatabaseError), closing(sqlite.connect(path)) as database:
        for (schema,) in database.execute("SELECT value FROM notes WHERE name = 'schema'"):
            return schema.removeprefix(_SCHEMA)
    return ""


class LogCache:
    def __init__(self, folder: Path, schema: str, memory_mb: int) -> None:
        self.folder, self.path = folder, folder / _FILE_NAME
        self._schema = _SCHEMA + schema
        self._memory_mb = memory_mb
        # The topics whose last records this process has compared with the log's.
        self._compared: set[Topic] = set()
        self._records_read = 0
        self._on_progress: OnProgress = lambda _: None
        self._lock_file: int | None = None
        # The file is opened under the lock. Until then, questions get the answers of an empty log.
        self.database = sqlite3.connect(":memory:")
        self.database.executescript(self._schema)

    def close(self) -> None:
        self.database.close()
        if self._lock_file is not None:
            os.close(self._lock_file)

    @asynccontextmanager
    async def locked(self, on_progress: OnProgress) -> AsyncIterator[None]:
        """Wait for any other process to finish its update, and then keep others from starting."""
        self._on_progress, self._records_read = on_progress, 0
        is_first_use = self._lock_file is None
        if self._lock_file is None:
            make_private_folder(self.folder)
            self._lock_file = os.open(self.folder, os.O_RDONLY)
        while not _try_lock(self._lock_file):
            on_progress(0)
            await asyncio.sleep(_LOCK_WAIT_S)
        try:
            if is_first_use:
                self._open()
            yield
        except sqlite3.DatabaseError as error:
            raise UserError(
                f"The cache in {self.folder} cannot be used: {error}. Delete it; it is rebuilt."
            ) from None
        finally:
            fcntl.flock(self._lock_file, fcntl.LOCK_UN)

    def run(self, query: str, *arguments: object) -> sqlite3.Cursor:
        return self.database.execute(query, arguments)

    def column(self, query: str, *arguments: object) -> list[Any]:
        return [value for (value,) in self.run(query, *arguments)]

    def value(self, query: str, *arguments: object) -> Any:
        """None if there is no row."""
        return next(iter(self.column(query, *arguments)), None)

    def note(self, name: str) -> Any:
        return self.value("SELECT value FROM notes WHERE name = ?", name)

    def set_note(self, name: str, value: str | int) -> None:
        self.run("REPLACE INTO notes VALUES (?, ?)", name, value)

    async def update(self, identity: str, fill: Callable[[], Awaitable[None]]) -> None:
        """`fill` calls `catch_up`. It starts from nothing if the cache is of another log."""
        with suppress(_Diverged):
            if self.note("identity") == identity:
                await fill()
                return
        self.clear(identity)
        await fill()

    def clear(self, identity: str) -> None:
        """The note "generation" is new each time, for whatever is derived from this cache."""
        # Virtual tables first, since each takes tables of its own with it.
        query = "SELECT name FROM sqlite_master WHERE type = 'table' ORDER BY rootpage > 0"
        drops = "".join(f"DROP TABLE IF EXISTS {name};" for name in self.column(query))
        with self.database:
            self.database.executescript(f"BEGIN IMMEDIATE; {drops} {self._schema}")
            self.set_note("schema", self._schema)
            self.set_note("identity", identity)
            self.set_note("generation", os.urandom(8).hex())

    def read_to(self, topic: Topic) -> dict[int, int]:
        return {partition: saved.stop for partition, saved in self._positions(topic).items()}

    async def catch_up(
        self,
        log: Log,
        topic: Topic,
        extent: Extent,
        take: Callable[[Sequence[Entry]], None],
        expire: Expire | None = None,
    ) -> None:
        """Give `take` each new entry within the extent, a batch at a time. Without `expire`, the
        cache is filled again when the topic has lost records."""
        saved = self._positions(topic)
        for partition, one in saved.items():
            held = extent.get(partition)
            if held is None or held.start < one.start or held.stop < one.stop:
                raise _Diverged
        if starts := {
            n: extent[n].start for n, one in saved.items() if extent[n].start > one.start
        }:
            # A store is pruned a whole run at a time.
            if expire is None or log.host != "kafka":
                raise _Diverged
            saved |= {n: saved[n].from_start(start) for n, start in starts.items()}
            with sqlite.transaction(self.database):
                expire(starts)
                self._save(topic, saved)
        positions = {n: _ReadPosition(held.start, held.start) for n, held in extent.items()} | saved
        is_behind = any(positions[n].stop < held.stop for n, held in extent.items())
        if not is_behind and (not saved or topic in self._compared):
            return
        with self.database:
            self.database.execute("BEGIN")
            async with aclosing(_new_batches(log, topic, extent, positions)) as batches:
                async for batch in batches:
                    take(batch)
                    self._advance(topic, positions, batch)
            # The last offsets can hold records that the log passes over as unreadable.
            self._save(topic, {n: p._replace(stop=extent[n].stop) for n, p in positions.items()})
        self._compared.add(topic)

    def _advance(
        self, topic: Topic, positions: dict[int, _ReadPosition], batch: list[Entry]
    ) -> None:
        for n, last in {entry.partition: entry for entry in batch}.items():
            start = positions[n].start
            positions[n] = _ReadPosition(start, last.offset + 1, last.offset, _digest(last))
        self._save(topic, positions)
        before, self._records_read = self._records_read, self._records_read + len(batch)
        if before // _COMMIT_RECORDS < self._records_read // _COMMIT_RECORDS:
            self.database.commit()
            self.database.execute("BEGIN")
        if len(batch) >= _BATCH_RECORDS:
            self._on_progress(self._records_read)

    def _positions(self, topic: Topic) -> dict[int, _ReadPosition]:
        rows = self.run("SELECT * FROM positions WHERE topic = ?", topic)
        return {partition: _ReadPosition(*rest) for _, partition, *rest in rows}

    def _save(self, topic: Topic, positions: Mapping[int, _ReadPosition]) -> None:
        rows = [(topic, partition, *one) for partition, one in positions.items()]
        self.database.executemany("REPLACE INTO positions VALUES (?, ?, ?, ?, ?, ?)", rows)

    def _open(self) -> None:
        """Replace a file that is damaged or of another schema. If it was deleted, its journals go
        too, since a console that still has them open would corrupt the new file."""
        with suppress(sqlite3.DatabaseError):
            if self.path.exists():
                self._connect()
                if self.note("schema") == self._schema:
                    return
        for leftover in self.folder.glob(f"{_FILE_NAME}*"):
            leftover.unlink()
        self._connect()
        self.clear("")

    def _connect(self) -> None:
        self.database.close()
        self.database = sqlite.connect(self.path, page_bytes=8192)
        # Or the journal of the first, large commits would keep its size.
        self.database.execute("PRAGMA journal_size_limit = 16000000")
        self.database.execute(f"PRAGMA cache_size = -{self._memory_mb * 1024}")


async def _new_batches(
    log: Log, topic: Topic, extent: Extent, positions: Mapping[int, _ReadPosition]
) -> AsyncGenerator[list[Entry]]:
    unchecked = {n: one for n, one in positions.items() if one.last_digest}
    start = {n: one.last_offset or one.start for n, one in positions.items()}
    batch: list[Entry] = []
    async with aclosing(log.read(topic, partitions=list(extent), start=start)) as reading:
        async for entries in reading:
            for entry in entries:
                last = unchecked.get(entry.partition)
                if last and entry.offset == last.last_offset:
                    if _digest(entry) != unchecked.pop(entry.partition).last_digest:
                        raise _Diverged
                elif entry.offset < extent[entry.partition].stop:
                    batch.append(entry)
            if len(batch) >= _BATCH_RECORDS:
                yield batch
                batch = []
    # Retention may have taken one of them since the extent was asked for.
    starts = await log.starts(topic) if unchecked else {}
    if any(starts[n] <= start[n] for n in unchecked):
        raise _Diverged
    if batch:
        yield batch


def _try_lock(file: int) -> bool:
    with suppress(BlockingIOError):
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        return True
    return False


def _digest(entry: Entry) -> str:
    return digest_bytes(_encode(entry.record))
