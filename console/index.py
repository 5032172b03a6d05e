"""The console's index of the log: where each case is, how it stands, and totals over time.

It is a cache and holds no raw text. Deleting it costs only the time to read the log again.
"""

import sqlite3
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path

import msgspec
from msgspec.structs import replace

from ..graders.masking import Masker
from ..policy.policy import Policy
from ..schemas.labels import Label, without_repeats
from ..schemas.records import Case, DeadLetter, Decision
from ..schemas.times import epoch_ms
from ..schemas.topics import Topic
from ..streams import sqlite
from ..streams.log import Entry
from .calls import Calls, calls_in
from .previews import preview_of, searchable
from .rows import TIME_SHIFT, Row, id_token, tokens_of
from .standing import standing_of, with_labels
from .totals import Totals

FORMAT = 1

_FULL_TEXT = "content='', columnsize=0"
_SCHEMA = f"""
CREATE TABLE IF NOT EXISTS source (identity TEXT);
CREATE TABLE IF NOT EXISTS marks (
    topic TEXT, partition INTEGER, next_offset INTEGER, PRIMARY KEY (topic, partition));
CREATE TABLE IF NOT EXISTS numbers (case_key TEXT PRIMARY KEY, number INTEGER) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS decided (number INTEGER PRIMARY KEY, row BLOB);
CREATE TABLE IF NOT EXISTS cases (
    number INTEGER PRIMARY KEY, offset INTEGER, asked TEXT, answered TEXT);
CREATE TABLE IF NOT EXISTS requests (
    short_key INTEGER, offset INTEGER, PRIMARY KEY (short_key, offset)) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS labels (case_key TEXT, label BLOB);
CREATE INDEX IF NOT EXISTS labels_by_case ON labels (case_key);
CREATE TABLE IF NOT EXISTS letters (
    id TEXT UNIQUE, at TEXT, stage TEXT, cause TEXT, position TEXT, message TEXT);
CREATE INDEX IF NOT EXISTS letters_by_cause ON letters (cause);
CREATE TABLE IF NOT EXISTS shown (case_key TEXT, reviewer TEXT, UNIQUE (case_key, reviewer));
CREATE VIRTUAL TABLE IF NOT EXISTS tagged USING fts5(text, {_FULL_TEXT}, detail=none);
CREATE VIRTUAL TABLE IF NOT EXISTS words USING fts5(
    text, {_FULL_TEXT}, tokenize='unicode61 remove_diacritics 2');
"""
_FROM_THE_LOG = (
    "source marks numbers decided cases requests labels letters totals calls tagged words"
)

_encode = msgspec.msgpack.Encoder().encode
_decode_row = msgspec.msgpack.Decoder(Row).decode
_decode_label = msgspec.msgpack.Decoder(Label).decode


class Index:
    def __init__(self, path: Path) -> None:
        self.database = sqlite.connect(path, page_bytes=8192)
        self.database.executescript(f"PRAGMA cache_size = -40000; {_SCHEMA}")
        self.totals, self.calls = Totals(self.database), Calls(self.database)

    def close(self) -> None:
        self.database.close()

    def belong_to(self, identity: str) -> None:
        """Start afresh unless this is the log that was indexed."""
        if self.database.execute("SELECT identity FROM source").fetchone() != (identity,):
            self.forget()
            self.database.execute("INSERT INTO source VALUES (?)", (identity,))

    def forget(self) -> None:
        drops = "".join(f"DROP TABLE {table};" for table in _FROM_THE_LOG.split())
        self.database.executescript(f"BEGIN; {drops} {_SCHEMA} COMMIT;")
        self.totals, self.calls = Totals(self.database), Calls(self.database)

    def marks(self, topic: Topic) -> dict[int, int]:
        query = "SELECT partition, next_offset FROM marks WHERE topic = ?"
        return dict(self.database.execute(query, (topic,)))

    def row(self, case_key: str) -> Row | None:
        return next(iter(self.rows(self._numbers([case_key]).values()).values()), None)

    def named(self, case_id: str) -> list[Row]:
        """The latest few with this id."""
        query = "SELECT rowid FROM words(?) ORDER BY rowid DESC LIMIT 10"
        found = self.database.execute(query, (f'"{id_token(case_id)}"',))
        return [row for row in self.rows([n for (n,) in found]).values() if row.case_id == case_id]

    def rows(self, numbers: Collection[int]) -> dict[int, Row]:
        found = self._among("SELECT number, row FROM decided WHERE number", numbers)
        return {number: _decode_row(row) for number, row in found}

    def labels(self, case_keys: Collection[str]) -> dict[str, list[Label]]:
        """Each case's history, if it has one."""
        found: dict[str, list[Label]] = defaultdict(list)
        query = "SELECT rowid, case_key, label FROM labels WHERE case_key"
        for _, case_key, label in sorted(self._among(query, case_keys)):
            found[case_key].append(_decode_label(label))
        return {case_key: without_repeats(labels) for case_key, labels in found.items()}

    def previews(self, numbers: Collection[int]) -> dict[int, tuple[str, str]]:
        found = self._among("SELECT number, asked, answered FROM cases WHERE number", numbers)
        return {number: (asked, answered) for number, asked, answered in found}

    def offsets(self, topic: Topic, row: Row) -> list[int]:
        """Where the case's records are, in its partition of this topic."""
        if topic is Topic.DISPOSITIONS:
            return list(row.offsets)
        if topic is Topic.CASES:
            found = self._among("SELECT offset FROM cases WHERE number", [row.number])
        else:
            query = "SELECT offset FROM requests WHERE short_key"
            found = self._among(query, [_short_key(row.case_key)])
        return [offset for (offset,) in found]

    def note_shown(self, case_keys: Collection[str], reviewer: str | None) -> None:
        """These sealed vetoes were shown, so this reviewer can no longer label them blind."""
        rows = [(case_key, reviewer or "") for case_key in case_keys]
        self.database.executemany("INSERT OR IGNORE INTO shown VALUES (?, ?)", rows)

    def was_shown(self, case_key: str, reviewer: str) -> bool:
        query = "SELECT 1 FROM shown WHERE case_key = ? AND reviewer IN (?, '')"
        return bool(self.database.execute(query, (case_key, reviewer)).fetchone())

    def take(
        self, topic: Topic, entries: Sequence[Entry], masker: Masker, policies: Mapping[str, Policy]
    ) -> None:
        """The entries and the marks that pass them are one transaction, so none counts twice."""
        with sqlite.transaction(self.database):
            if topic is Topic.DISPOSITIONS:
                self._take_decisions(entries, policies)
            elif topic is Topic.CASES:
                self._take_cases(entries, masker)
            elif topic is Topic.LABELS:
                self._take_labels([entry.record for entry in entries])
            elif topic is Topic.DEAD_LETTERS:
                self._take_letters([entry.record for entry in entries], masker)
            else:
                self._take_requests(entries)
            ends = {entry.partition: entry.offset + 1 for entry in entries}
            marks = [(topic, *end) for end in ends.items()]
            self.database.executemany("REPLACE INTO marks VALUES (?, ?, ?)", marks)

    def _take_decisions(self, entries: Sequence[Entry], policies: Mapping[str, Policy]) -> None:
        numbers = self._numbered([entry.record for entry in entries])
        labels, before = self.labels(numbers), self.rows(numbers.values())
        after: dict[int, Row] = {}
        for partition, offset, decision in entries:
            number = numbers[decision.case_key]
            last = after.get(number) or before.get(number)
            if last and decision.revision <= last.revision:
                continue
            policy, own = policies.get(decision.policy.digest), labels.get(decision.case_key, ())
            after[number] = Row(
                number,
                decision.case_key,
                decision.case_id,
                decision.id,
                decision.revision,
                partition,
                (*last.offsets, offset) if last else (offset,),
                1 / decision.probability,
                () if decision.sentinel else calls_in(decision),
                standing_of(decision, policy, own),
            )
        self._replace(before, after)

    def _take_labels(self, labels: Sequence[Label]) -> None:
        rows = [(label.case_key, _encode(label)) for label in labels]
        self.database.executemany("INSERT INTO labels VALUES (?, ?)", rows)
        histories = self.labels({label.case_key for label in labels})
        before, after = self.rows(self._numbers(histories).values()), {}
        for number, row in before.items():
            standing = with_labels(row.standing, row.decision_id, histories[row.case_key])
            after[number] = replace(row, standing=standing)
        self._replace(before, after)

    def _replace(self, before: Mapping[int, Row], after: Mapping[int, Row]) -> None:
        # In order, or the full-text index would begin a new segment at each step back.
        new = [after[number] for number in sorted(after)]
        old = [before[row.number] for row in new if row.number in before]
        run = self.database.executemany
        run("REPLACE INTO decided VALUES (?, ?)", [(row.number, _encode(row)) for row in new])
        run("INSERT INTO tagged (tagged, rowid, text) VALUES ('delete', ?, ?)", _tagged(old))
        run("INSERT INTO tagged (rowid, text) VALUES (?, ?)", _tagged(new))
        signed = [(sign, row) for sign, rows in ((-1, old), (1, new)) for row in rows]
        self.totals.add((r.standing, r.received_s, sign, sign * r.weight) for sign, r in signed)
        self.calls.add((call, r.received_s, sign) for sign, r in signed for call in r.calls)

    def _take_cases(self, entries: Sequence[Entry], masker: Masker) -> None:
        numbers = self._numbered([entry.record for entry in entries])
        known = set(self._among("SELECT number FROM cases WHERE number", numbers.values()))
        fresh = {numbers[entry.record.case_key]: entry for entry in entries}
        rows, texts = [], []
        for number in sorted(number for number in fresh if (number,) not in known):
            _, offset, case = fresh[number]
            names, item, sample = masker.value(
                [[case.id, case.case_key, case.conversation_id], case.item, case.sample]
            )
            rows.append((number, offset, *preview_of(item, sample)))
            texts.append((number, searchable([id_token(names[0]), names, sample, item])))
        self.database.executemany("INSERT INTO cases VALUES (?, ?, ?, ?)", rows)
        self.database.executemany("INSERT INTO words (rowid, text) VALUES (?, ?)", texts)

    def _take_requests(self, entries: Sequence[Entry]) -> None:
        rows = [(_short_key(entry.record.case_key), entry.offset) for entry in entries]
        self.database.executemany("INSERT OR IGNORE INTO requests VALUES (?, ?)", rows)

    def _take_letters(self, letters: Sequence[DeadLetter], masker: Masker) -> None:
        rows = [
            (one.id, one.at, one.stage, one.cause, *masker.value([one.position, one.message]))
            for one in letters
        ]
        self.database.executemany("INSERT OR IGNORE INTO letters VALUES (?, ?, ?, ?, ?, ?)", rows)

    def _among(self, query: str, values: Collection[object]) -> sqlite3.Cursor:
        """`query` ends with the column that must hold one of the values."""
        listed = msgspec.json.encode(list(values)).decode()
        return self.database.execute(f"{query} IN (SELECT value FROM json_each(?))", (listed,))

    def _numbers(self, case_keys: Collection[str]) -> dict[str, int]:
        return dict(self._among("SELECT case_key, number FROM numbers WHERE case_key", case_keys))

    def _numbered(self, records: Sequence[Case | Decision]) -> dict[str, int]:
        """Whichever of a case and its decision comes first gives it its number."""
        numbers = self._numbers([record.case_key for record in records])
        unused: dict[str, int] = {}
        fresh = []
        for record in records:
            if record.case_key not in numbers:
                number = unused.get(record.received_at) or self._unused(record.received_at)
                numbers[record.case_key], unused[record.received_at] = number, number + 1
                fresh.append((record.case_key, number))
        self.database.executemany("INSERT INTO numbers VALUES (?, ?)", fresh)
        return numbers

    def _unused(self, received_at: str) -> int:
        first = epoch_ms(received_at) << TIME_SHIFT
        query = "SELECT coalesce(max(number) + 1, ?1) FROM {} WHERE number >= ?1 AND number < ?2"
        return max(
            self.database.execute(
                query.format(table), (first, first + (1 << TIME_SHIFT))
            ).fetchone()
            for table in ("cases", "decided")
        )[0]


def _short_key(case_key: str) -> int:
    """A request can come before its case has a number. Whoever reads one checks the whole key."""
    return int(case_key[:15], 16)


def _tagged(rows: Sequence[Row]) -> Iterator[tuple[int, str]]:
    return ((row.number, tokens_of(row.standing)) for row in rows)
