"""The masked words and previews of each case, and where its text is in the log.

It is a cache beside the read model, whose numbers it uses. Only the console needs it.
"""

from collections.abc import Collection, Generator, Sequence
from contextlib import closing
from functools import partial

from ..analytics.cache import LIST, LogCache, OnProgress, as_list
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
CREATE TABLE cases (number INTEGER PRIMARY KEY, offset, asked, answered);
CREATE TABLE requests (short_key, offset, PRIMARY KEY (short_key, offset)) WITHOUT ROWID;
CREATE VIRTUAL TABLE words USING fts5(
    text, content='', columnsize=0, tokenize='unicode61 remove_diacritics 2');
INSERT INTO words (words, rank) VALUES ('hashsize', 16000000), ('automerge', 16);
"""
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
        return sum(one.stop - read_to.get(n, one.start) for n, one in held.items())

    def matches(
        self, text: str, after: int | None, ascending: bool
    ) -> Generator[list[int], None, None]:
        """Batches of the numbers of the cases that have every word, from just past `after`.

        `text` must hold no double quote and no NUL.
        """
        search = " ".join(f'"{spaced(word)}"' for word in text.split())
        past, order, start = (">", "ASC", -1) if ascending else ("<", "DESC", NUMBER_MAX)
        query = f"SELECT rowid FROM words(?) WHERE rowid {past} ? ORDER BY rowid {order}"
        rows = self.cache.database.execute(query, (search, start if after is None else after))
        with closing(rows):
            while batch := rows.fetchmany(_MATCHES_AT_ONCE):
                yield [number for (number,) in batch]

    def named(self, case_id: str) -> list[int]:
        """The numbers of the cases that may have this id, the latest first."""
        return next(self.matches(_id_word(case_id), None, ascending=False), [])

    def previews(self, numbers: Collection[int]) -> dict[int, tuple[str, str]]:
        query = f"SELECT number, asked, answered FROM cases WHERE number IN {LIST}"
        rows = self.cache.database.execute(query, (as_list(numbers),))
        return {number: (asked, answered) for number, asked, answered in rows}

    def case_offsets(self, number: int) -> list[int]:
        rows = self.cache.database.execute("SELECT offset FROM cases WHERE number = ?", (number,))
        return [offset for (offset,) in rows]

    def request_offsets(self, case_key: str) -> list[int]:
        query = "SELECT offset FROM requests WHERE short_key = ?"
        return [offset for (offset,) in self.cache.database.execute(query, (_short(case_key),))]

    def _identity(self) -> str:
        model = self._model
        # When a scan is added, text that is already indexed must be masked for it.
        graders = (one for one in model.deployments.definitions if one.kind == "grader")
        scans = sorted({one.digest for one in graders if GraderSpec.from_definition(one).scans})
        # The words of one case cannot be deleted, so retention too has them all indexed again.
        starts = sum(held.start for held in model.extents[Topic.CASES].values())
        return digest([_FORMAT, model.cache.note("generation"), scans, starts])

    async def _catch_up(self, log: Log) -> None:
        takers = {Topic.CASES: self._add_cases, Topic.JUDGE_REQUESTS: self._add_requests}
        for topic, take in takers.items():
            await self.cache.catch_up(log, topic, self._model.extents[topic], take)

    def _add_cases(self, entries: Sequence[Entry]) -> None:
        by_key = {entry.record.case_key: entry for entry in entries}
        # In order, or the full-text index would begin a new segment at each step back.
        keys = dict(self._model.numbers_of(by_key))
        known, deployments = self.previews(keys), self._model.deployments
        new = {number: by_key[key] for number, key in keys.items() if number not in known}
        names = [[x.id, x.conversation_id, x.source] for _, _, x in new.values()]
        rows, texts = [], []
        for number, own in zip(new, deployments.keyed_masker.value(names), strict=True):
            _, offset, case = new[number]
            masker = deployments.masker.for_case(case)
            item, sample = masker.value([case.item, case.sample])
            rows.append((number, offset, *preview_of(item, sample)))
            texts.append((number, searchable([_id_word(own[0]), *own, sample, item], masker)))
        self.cache.database.executemany("INSERT INTO cases VALUES (?, ?, ?, ?)", rows)
        self.cache.database.executemany("INSERT INTO words (rowid, text) VALUES (?, ?)", texts)

    def _add_requests(self, entries: Sequence[Entry]) -> None:
        rows = [(_short(entry.record.case_key), entry.offset) for entry in entries]
        self.cache.database.executemany("INSERT OR IGNORE INTO requests VALUES (?, ?)", rows)


def _short(case_key: str) -> int:
    """Whoever reads a request by this checks its whole key."""
    return int(case_key[:15], 16)


def _id_word(case_id: str) -> str:
    """An id such as "7" is also a common word. Its digest is not."""
    return digest(case_id)[:12]
