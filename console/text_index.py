"""The masked words and previews of each case, and where its text is in the log.

It is a cache beside the read model, whose numbers it uses. Only the console needs it.

A full-text table that keeps no text cannot delete a row. So under retention the words go into one
table after another, and a table is dropped with the last of its cases.
"""

import heapq
from collections.abc import Collection, Generator, Mapping, Sequence
from contextlib import ExitStack, closing
from functools import partial
from itertools import groupby, islice

from ..analytics.cache import LIST, LogCache, OnProgress, as_list, by_partition
from ..analytics.cases import NUMBER_MAX
from ..analytics.model import ReadModel, ignore_progress
from ..graders.spec import GraderSpec
from ..schemas.jsontext import digest
from ..schemas.topics import Topic
from ..streams.log import Entry, Log
from .previews import preview_of, searchable, spaced

# Raise it when the same cases would give other rows.
_FORMAT = 2
_SCHEMA = """
CREATE TABLE cases (number INTEGER PRIMARY KEY, partition, offset, shard, asked, answered);
CREATE TABLE requests (short_key, partition, offset, PRIMARY KEY (short_key, offset)) WITHOUT ROWID;
CREATE TABLE shards (shard INTEGER PRIMARY KEY);
"""
_WORDS = "fts5(text, content='', columnsize=0, tokenize='unicode61 remove_diacritics 2')"
# About so many tables of words are in use once cases expire.
_SHARDS = 8
_MATCHES_AT_ONCE = 2000


class TextIndex:
    def __init__(self, model: ReadModel) -> None:
        self._model = model
        self.cache = LogCache(model.cache.folder / "text", _SCHEMA, memory_mb=8)

    def close(self) -> None:
        self.cache.close()

    async def open(self) -> None:
        async with self.cache.locked(ignore_progress):
            pass

    async def update(self, log: Log, on_progress: OnProgress) -> None:
        """Read as far as the model has, which is where every case has a number."""
        async with self.cache.locked(on_progress):
            await self.cache.update(self._identity(), partial(self._catch_up, log))

    def backlog(self) -> int:
        """How many cases the next update reads."""
        is_kept = self.cache.note("identity") == self._identity()
        read_to = self.cache.read_to(Topic.CASES) if is_kept else {}
        held = self._model.extents[Topic.CASES]
        return sum(one.stop - max(one.start, read_to.get(n, 0)) for n, one in held.items())

    def matches(
        self, text: str, after: int | None, ascending: bool
    ) -> Generator[list[int], None, None]:
        """Batches of the numbers of the cases that have every word, from just past `after`.

        `text` must hold no double quote and no NUL.
        """
        search = " ".join(f'"{spaced(word)}"' for word in text.split())
        past, order, start = (">", "ASC", -1) if ascending else ("<", "DESC", NUMBER_MAX)
        query = f"SELECT rowid FROM words_{{}}(?) WHERE rowid {past} ? ORDER BY rowid {order}"
        run, after = self.cache.run, start if after is None else after
        with ExitStack() as stack:
            found = [
                stack.enter_context(closing(run(query.format(shard), search, after)))
                for shard in self._shards()
            ]
            rows = groupby(heapq.merge(*found, reverse=not ascending))
            while batch := [number for (number,), _ in islice(rows, _MATCHES_AT_ONCE)]:
                yield batch

    def named(self, case_id: str) -> list[int]:
        """The numbers of the cases that may have this id, the latest first."""
        return next(self.matches(_id_word(case_id), None, ascending=False), [])

    def previews(self, numbers: Collection[int]) -> dict[int, tuple[str, str]]:
        query = f"SELECT number, asked, answered FROM cases WHERE number IN {LIST}"
        rows = self.cache.run(query, as_list(numbers))
        return {number: (asked, answered) for number, asked, answered in rows}

    def case_offsets(self, number: int) -> list[int]:
        return self.cache.column("SELECT offset FROM cases WHERE number = ?", number)

    def request_offsets(self, case_key: str) -> list[int]:
        query = "SELECT offset FROM requests WHERE short_key = ?"
        return self.cache.column(query, _short(case_key))

    def _identity(self) -> str:
        model = self._model
        # When a scan is added, text that is already indexed must be masked for it.
        graders = (one for one in model.deployments.definitions if one.kind == "grader")
        scans = sorted({one.digest for one in graders if GraderSpec.from_definition(one).scans})
        return digest([_FORMAT, model.cache.note("generation"), scans])

    async def _catch_up(self, log: Log) -> None:
        for topic, take, expire in (
            (Topic.CASES, self._add_cases, self._expire_cases),
            (Topic.JUDGE_REQUESTS, self._add_requests, partial(self._expire, "requests")),
        ):
            await self.cache.catch_up(log, topic, self._model.extents[topic], take, expire)

    def _shards(self) -> list[int]:
        return self.cache.column("SELECT * FROM shards")

    def _new_shard(self) -> int:
        run = self.cache.run
        shard = run("INSERT INTO shards DEFAULT VALUES").lastrowid or 0
        words = f"words_{shard}"
        run(f"CREATE VIRTUAL TABLE {words} USING {_WORDS}")
        run(f"INSERT INTO {words} ({words}, rank) VALUES ('hashsize', 16000000), ('automerge', 16)")
        return shard

    def _expire(self, table: str, starts: Mapping[int, int]) -> None:
        self.cache.run(f"DELETE FROM {table} WHERE offset < {by_partition(starts)}")

    def _expire_cases(self, starts: Mapping[int, int]) -> None:
        self._expire("cases", starts)
        run, shards = self.cache.run, self._shards()
        sizes = dict(run("SELECT shard, count(*) FROM cases GROUP BY 1"))
        if shards and sizes.get(shards[-1], 0) * _SHARDS > sum(sizes.values()):
            self._new_shard()
        for shard in shards[:-1] if sizes else shards:
            if shard not in sizes:
                run(f"DROP TABLE words_{shard}")
                run("DELETE FROM shards WHERE shard = ?", shard)

    def _add_cases(self, entries: Sequence[Entry]) -> None:
        by_key = {entry.record.case_key: entry for entry in entries}
        # In order, or the full-text index would begin a new segment at each step back.
        keys = dict(self._model.numbers_of(by_key))
        database, deployments = self.cache.database, self._model.deployments
        shard = max(self._shards(), default=0) or self._new_shard()
        # An output that comes again moves to its latest record, which expires last.
        query = f"SELECT number FROM cases WHERE shard = ? AND number IN {LIST}"
        known = set(self.cache.column(query, shard, as_list(keys)))
        moved = [(by_key[keys[number]].offset, number) for number in known]
        database.executemany("UPDATE cases SET offset = ? WHERE number = ?", moved)
        new = {number: by_key[key] for number, key in keys.items() if number not in known}
        names = [[x.id, x.conversation_id, x.source] for _, _, x in new.values()]
        rows, texts = [], []
        for number, own in zip(new, deployments.keyed_masker.value(names), strict=True):
            partition, offset, case = new[number]
            masker = deployments.masker.for_case(case)
            item, sample = masker.value([case.item, case.sample])
            rows.append((number, partition, offset, shard, *preview_of(item, sample)))
            texts.append((number, searchable([_id_word(own[0]), *own, sample, item], masker)))
        database.executemany("REPLACE INTO cases VALUES (?, ?, ?, ?, ?, ?)", rows)
        database.executemany(f"INSERT INTO words_{shard} (rowid, text) VALUES (?, ?)", texts)

    def _add_requests(self, entries: Sequence[Entry]) -> None:
        rows = [(_short(one.case_key), partition, offset) for partition, offset, one in entries]
        self.cache.database.executemany("INSERT OR IGNORE INTO requests VALUES (?, ?, ?)", rows)


def _short(case_key: str) -> int:
    """The start of a key, to save space. A reader of the request checks the whole key."""
    return int(case_key[:15], 16)


def _id_word(case_id: str) -> str:
    """An id such as "7" is also a common word. Its digest is not."""
    return digest(case_id)[:12]
