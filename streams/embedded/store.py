"""The embedded engine's log: every topic as a table, in one SQLite file.

A row is a block of records of one kind, as JSON lines under zstd. That takes a fifth of the disk
of a row for each record, and less time too.
"""

import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

import cramjam
import msgspec

from ...schemas import jsontext
from ...schemas.errors import UserError
from ...schemas.keys import MaskingKey, new_key
from ...schemas.records import Grade, Record
from ...schemas.times import Timestamp
from ...schemas.topics import RECORD_TYPES, Topic
from .. import sqlite
from ..archive.folder import is_archive
from ..batching import lines_of
from ..log import Entry

FORMAT = 1
FILE_NAME = "store.sqlite"

# A row's id is its run and then its first offset, so a run is one range and needs no index.
_RUN = 1 << 40
# The partition of the topics that all runs share.
NO_RUN = 0
OF_NO_RUN = (Topic.KEYS, Topic.ERASURES, Topic.MASKED_FEEDBACK)
# The kind of an empty first row, whose count is of the records that retention has removed.
_REMOVED = "Removed"
_PAGE_BYTES = 256 * 1024

encode = msgspec.json.Encoder().encode
_DECODERS = {name: msgspec.json.Decoder(kind).decode for name, kind in RECORD_TYPES.items()}


class StoreRun(NamedTuple):
    number: int
    started_at: Timestamp
    # None while it runs, and for good if it was killed.
    finished_at: Timestamp | None


class Store:
    def __init__(self, folder: Path, *, create: bool = False) -> None:
        self.folder = folder
        self._new_answers: dict[str, Grade] = {}
        exists = (folder / FILE_NAME).is_file()
        if not exists and is_archive(folder):
            raise UserError(
                f"{folder} is an archive, which is read-only, and this command writes. "
                "Name a store with --store, or a broker with --kafka."
            )
        if not create and not exists:
            raise UserError(
                f'There is no store in {folder}. Run "vetoline grade FILE" to make one.'
            )
        try:
            self.database = sqlite.connect(folder / FILE_NAME)
            self._prepare()
        except (OSError, sqlite3.Error) as error:
            raise UserError(f"The store in {folder} cannot be opened: {error}.") from None

    def close(self) -> None:
        self.database.close()

    def transaction(self) -> AbstractContextManager[None]:
        return sqlite.transaction(self.database)

    @contextmanager
    def snapshot(self) -> Iterator[None]:
        """A read transaction: it sees no later write, and blocks no writer."""
        self.database.execute("BEGIN")
        with self.database:
            yield

    def runs(self) -> list[StoreRun]:
        return [
            StoreRun(*row) for row in self.database.execute("SELECT * FROM runs ORDER BY number")
        ]

    def begin_run(self, at: Timestamp) -> int:
        query = "INSERT INTO runs (started_at) VALUES (?)"
        return self.database.execute(query, (at,)).lastrowid or 0

    def finish_run(self, run: int, at: Timestamp) -> None:
        self.database.execute("UPDATE runs SET finished_at = ? WHERE number = ?", (at, run))

    def last_written_at(self, run: StoreRun) -> Timestamp:
        """Of a run that was killed or is still going too. A retry writes to a finished one."""
        end = self.end(run.number, Topic.GRADES)
        last = self.page(run.number, Topic.GRADES, max(0, end - 1), end)
        return max([run.finished_at or run.started_at, *(entry.record.at for entry in last)])

    def append(self, run: int, topic: Topic, records: Sequence[Record]) -> int:
        """Call it inside a transaction. Returns the first record's offset."""
        first = offset = self.end(run, topic)
        is_one_kind = len({*map(type, records)}) == 1
        for block in [records] if is_one_kind else (list(b) for _, b in groupby(records, type)):
            row = (run * _RUN + offset, len(block), type(block[0]).__name__, _packed(block))
            self.database.execute(f'INSERT INTO "{topic}" VALUES (?, ?, ?, ?)', row)
            offset += len(block)
        return first

    def rewrite(
        self, topic: Topic, may_change: Callable[[bytes], bool], change: Callable[[Record], Record]
    ) -> None:
        """For erasure alone, inside a transaction. `may_change` is given a row's JSON lines."""
        query = f'SELECT id, kind, body FROM "{topic}" WHERE id > ? ORDER BY id LIMIT 1'
        row = -1
        while found := self.database.execute(query, (row,)).fetchone():
            row, kind, body = found
            if may_change(lines := self._unpacked(body)):
                old = [self._decoded(kind, line) for line in lines.splitlines()]
                if (new := list(map(change, old))) != old:
                    update = f'UPDATE "{topic}" SET body = ? WHERE id = ?'
                    self.database.execute(update, (_packed(new), row))

    def remove_before(self, run: int, topic: Topic, stop: int) -> None:
        """For retention alone, inside a transaction. Later records keep their offsets."""
        base, kept = run * _RUN, self.page(run, topic, stop, self.end(run, topic))
        query = f'SELECT max(id + count) FROM "{topic}" WHERE id >= ? AND id < ?'
        (end,) = self.database.execute(query, (base, base + stop)).fetchone()
        self.database.execute(f'DELETE FROM "{topic}" WHERE id >= ? AND id < ?', (base, end))
        rows = [(base, stop, _REMOVED, _packed([]))]
        # The rest of a block that begins before `stop`.
        if rest := [entry.record for entry in kept[: end - base - stop]]:
            rows.append((base + stop, len(rest), type(rest[0]).__name__, _packed(rest)))
        self.database.executemany(f'INSERT INTO "{topic}" VALUES (?, ?, ?, ?)', rows)

    def start(self, run: int, topic: Topic) -> int:
        query = f'SELECT count FROM "{topic}" WHERE id = ? AND kind = ?'
        return (self.database.execute(query, (run * _RUN, _REMOVED)).fetchone() or [0])[0]

    def end(self, run: int, topic: Topic) -> int:
        query = f'SELECT id + count FROM "{topic}" WHERE id >= ? AND id < ? ORDER BY id DESC'
        last = self.database.execute(f"{query} LIMIT 1", (run * _RUN, (run + 1) * _RUN)).fetchone()
        return last[0] % _RUN if last else 0

    def page(
        self, run: int, topic: Topic, start: int, end: int, containing: str | None = None
    ) -> list[Entry]:
        """The first few entries in this range of offsets."""
        needle = jsontext.dumps(containing or "")[1:-1]
        base = run * _RUN
        rows = self.database.execute(
            f'SELECT id, kind, body FROM "{topic}" WHERE id < :end AND id >= '
            f'(SELECT coalesce(max(id), :base) FROM "{topic}" WHERE id BETWEEN :base AND :start) '
            "ORDER BY id",
            {"base": base, "start": base + start, "end": base + end},
        )
        entries, size = [], 0
        with closing(rows):
            for row, kind, body in rows:
                lines = self._unpacked(body)
                for offset, line in enumerate(
                    lines.splitlines() if needle in lines else (), row - base
                ):
                    if start <= offset < end and needle in line:
                        entries.append(Entry(run, offset, self._decoded(kind, line)))
                        size += len(line)
                if size > _PAGE_BYTES:
                    break
        return entries

    def entries(
        self, run: int, topic: Topic, start: int = 0, containing: str | None = None
    ) -> Iterator[Entry]:
        """Every entry from `start` to the run's present end."""
        end = self.end(run, topic)
        while page := self.page(run, topic, start, end, containing):
            yield from page
            start = page[-1].offset + 1

    def all_of_kind(self, topic: Topic, kind: type[Record]) -> Iterator[Any]:
        """From every run, oldest first. It unpacks no other block, so a rare kind is quick."""
        query = f'SELECT body FROM "{topic}" WHERE kind = ? ORDER BY id'
        for (body,) in self.database.execute(query, (kind.__name__,)).fetchall():
            for line in self._unpacked(body).splitlines():
                yield self._decoded(kind.__name__, line)

    def _unpacked(self, body: bytes) -> bytes:
        try:
            return bytes(cramjam.zstd.decompress(body))
        except cramjam.DecompressionError:
            raise UserError(
                f"The store in {self.folder} is damaged. Restore it from a copy."
            ) from None

    def _decoded(self, kind: str, line: bytes) -> Record:
        try:
            return _DECODERS[kind](line)
        except (KeyError, ValueError, msgspec.DecodeError):
            raise UserError(
                f"The store in {self.folder} has a {kind} that is damaged or from a newer release. "
                "Restore it from a copy, or upgrade vetoline."
            ) from None

    def masking_key(self) -> MaskingKey:
        """Made on first use."""
        with self.transaction():
            if not self.end(NO_RUN, Topic.KEYS):
                self.append(NO_RUN, Topic.KEYS, [new_key()])
            return next(self.entries(NO_RUN, Topic.KEYS)).record

    def answer(self, question_key: str) -> Grade | None:
        query = "SELECT grade FROM answers WHERE question_key = ?"
        row = self.database.execute(query, (question_key,)).fetchone()
        return msgspec.json.decode(row[0], type=Grade) if row else None

    def keep_answer(self, question_key: str, grade: Grade) -> None:
        """Buffer a judge's answer until the next `commit_answers`."""
        self._new_answers.setdefault(question_key, grade)

    def forget_answers(self, question_key: str) -> None:
        """Those of every server and round, whose keys all begin with this one."""
        query = "DELETE FROM answers WHERE question_key BETWEEN ? AND ?"
        self.database.execute(query, (question_key, f"{question_key}~"))

    def commit_answers(self) -> None:
        if self._new_answers:
            rows = [(key, encode(grade)) for key, grade in self._new_answers.items()]
            with self.transaction():
                self.database.executemany("INSERT OR IGNORE INTO answers VALUES (?, ?)", rows)
            self._new_answers.clear()

    def _prepare(self) -> None:
        (found,) = self.database.execute("PRAGMA user_version").fetchone()
        if found > FORMAT:
            raise UserError(
                f"The store in {self.folder} is from a newer release. Upgrade vetoline."
            )
        tables = {
            "runs": "number INTEGER PRIMARY KEY, started_at TEXT NOT NULL, finished_at TEXT",
            "answers": "question_key TEXT PRIMARY KEY, grade BLOB NOT NULL",
            **dict.fromkeys(Topic, "id INTEGER PRIMARY KEY, count INTEGER, kind TEXT, body BLOB"),
        }
        for name, columns in tables.items():
            self.database.execute(f'CREATE TABLE IF NOT EXISTS "{name}" ({columns})')
        if found != FORMAT:
            self.database.execute(f"PRAGMA user_version = {FORMAT}")


def _packed(records: Sequence[Record]) -> memoryview:
    return memoryview(cramjam.zstd.compress(lines_of(records), level=1))
