"""Streams the cases in files. A bad row is a dead letter, and a bad file a `UserError`."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

from ...schemas import jsontext, times
from ...schemas.errors import Unreadable, UserError
from ...schemas.jsontext import Json, as_text
from ...schemas.records import Case, DeadLetter
from .. import skips
from ..mapping import Mapping
from ..reading import Found, Reading
from ..records import read_json, read_row, read_together
from ..shapes import batch
from ..whole_traces import with_traces_assembled
from .columns import Row
from .gathering import Gatherer, RecordGroup
from .opening import STDIN, pieces_of
from .splitting import Piece, to_bytes

if TYPE_CHECKING:
    from .batch_requests import BatchRequests

# So many dead letters at the top of a file are held back, to be one error if no case follows.
_HELD_MAX = 100
_HELD_CHARS_MAX = 16 * 1024 * 1024

_AMBIGUOUS_NUMBER = re.compile(r"\d[.,]\d{3}(?!\d)")

_Results = Iterable[Found]


def read_files(
    paths: Sequence[Path],
    mapping: Mapping,
    skipped: Counter[str] | None = None,
    reached: Callable[[str], object] | None = None,
) -> Iterator[Case | DeadLetter]:
    """The cases in these files, in order, and then those of their traces. `-` is standard input.

    Every file on disk is read up to its first case before this returns, so that a wrong one
    is reported before anything is graded. `reached` is told each row's position, before its cases.
    """
    for path in paths:
        if path != STDIN and not path.exists():
            raise UserError(f"{path}: there is no such file")
        if path != STDIN and path.is_dir():
            raise UserError(f"{path} is a directory: name the files in it")
    if paths.count(STDIN) > 1:
        raise UserError('standard input ("-") can be read only once')
    run = _Run(mapping, Counter() if skipped is None else skipped, reached)
    names = _names(paths)
    # A pipe is not opened again, so it comes last, when all Batch requests are known.
    order = sorted(range(len(paths)), key=lambda number: not _can_reopen(paths[number]))
    prepared = {number: run.prepare(paths[number], names[number]) for number in order}
    if paths and run.request_files == len(paths):
        raise UserError(f"{names[0]} holds Batch requests, but no outputs: give their file too")
    return run.finish((prepared[number] for number in range(len(paths))), ", ".join(names))


def _can_reopen(path: Path) -> bool:
    return path != STDIN and path.is_file()


def _names(paths: Sequence[Path]) -> list[str]:
    """Each file's name, with as many of its folders as it takes to tell it from the others.

    Ids are made of these, so they depend on neither the working directory nor the checkout's.
    """
    parts = [
        ("stdin",) if path == STDIN else (*path.parent.resolve().parts, path.name) for path in paths
    ]
    namesakes = defaultdict(set)
    for one in parts:
        namesakes[one[-1]].add(one)
    names: dict[tuple[str, ...], str] = {}
    for group in namesakes.values():
        depth = 1
        while len({one[-depth:] for one in group}) < len(group):
            depth += 1
        names |= {one: jsontext.repaired(Path(*one[-depth:]).as_posix()) for one in group}
    return [names[one] for one in parts]


class _Run:
    """What the files of one command share."""

    def __init__(
        self, mapping: Mapping, skipped: Counter[str], reached: Callable[[str], object] | None
    ) -> None:
        self._mapping, self._skipped, self._reached = mapping, skipped, reached
        self._requests: BatchRequests | None = None
        self.request_files = 0

    def prepare(self, path: Path, name: str) -> _Results:
        """Check a file, and return what it will give."""
        is_trial = _can_reopen(path)
        mapping = replace(self._mapping, shapes=Counter()) if is_trial else self._mapping
        skipped = Counter[str]() if is_trial else self._skipped
        pieces = pieces_of(path, name, mapping, skipped)
        first = next(pieces, None)
        if first is None:
            raise UserError(f"{name} is empty: it has no records")
        if _request_in(first):
            return self._keep_requests(chain([first], pieces), name)
        results = self._results(chain([first], pieces), name, mapping, skipped)
        if not is_trial:
            return results
        with closing(pieces):
            next(filter(_is_understood, results))
        pieces = pieces_of(path, name, self._mapping, self._skipped)
        return self._results(pieces, name, self._mapping, self._skipped)

    def finish(self, files: Iterable[_Results], names: str) -> Iterator[Case | DeadLetter]:
        results = with_traces_assembled(chain.from_iterable(files), self._mapping, self._skipped)
        first = next(results, None)
        if first is None:
            raise _no_outputs(names, skips.describe_skipped(self._skipped))
        yield from chain([first], results)
        if self._mapping.met.get(path := self._mapping.paths.get("tools", "")) is False:
            raise UserError(f'No record has "{path}" for --map tools, so no call was graded.')
        if self._requests:
            self._skipped += Counter({skips.UNANSWERED: self._requests.count_unanswered()})
            self._requests.close()

    def _keep_requests(self, pieces: Iterable[Piece | Row], name: str) -> _Results:
        from .batch_requests import BatchRequests

        self._requests = self._requests or BatchRequests()
        self.request_files += 1
        others: list[Piece | Row] = []
        for piece in pieces:
            if request := _request_in(piece):
                self._requests.add(*request, f"{name}:{piece.place}")
            else:
                others.append(piece)
        return self._read(others, name, self._mapping, self._skipped)

    def _results(
        self, pieces: Iterable[Piece | Row], name: str, mapping: Mapping, skipped: Counter[str]
    ) -> Iterator[Found]:
        before = skipped.copy()
        results = self._read(pieces, name, mapping, skipped)
        held: list[DeadLetter] = []
        first, held_chars = None, 0
        for count, result in enumerate(results):
            if not isinstance(result, DeadLetter) or _is_understood(result):
                yield from chain(held, [result], results)
                return
            first = first or result
            held.append(result)
            held_chars += len(result.payload)
            if count >= _HELD_MAX or held_chars > _HELD_CHARS_MAX:
                yield from held
                held.clear()
        causes = skips.describe_skipped(skipped - before)
        raise _no_outputs(
            name, [f"{first.position}: {first.message}", *causes] if first else causes
        )

    def _read(
        self, pieces: Iterable[Piece | Row], name: str, mapping: Mapping, skipped: Counter[str]
    ) -> Iterator[Found]:
        gatherer = Gatherer()

        def reading_at(position: str) -> Reading:
            request = self._requests.take if self._requests else None
            return Reading(position, times.now(), mapping, skipped, request)

        # One reading serves every piece, to spare each case the making of one.
        reading = reading_at(name)
        reading.gather = lambda record: gatherer.take(reading.position, record)
        for piece in pieces:
            reading.position, reading.received_at = f"{name}:{piece.place}", times.now()
            reading.results = []
            if self._reached:
                self._reached(reading.position)
            if isinstance(piece, Row):
                yield from _read_row(piece, reading)
            elif found := piece.refused(reading) or read_json(piece.data, reading, mapping.records):
                yield from found
            else:
                for group in gatherer.ready(len(piece.data)):
                    yield from _read_group(group, reading_at(group.position))
        for group in gatherer.rest():
            yield from _read_group(group, reading_at(group.position))


def _read_row(row: Row, reading: Reading) -> list[Found]:
    is_doubtful = row.has_semicolons and _AMBIGUOUS_NUMBER.search(row.text)
    cells = {**row.cells, "source.separator": ";"} if is_doubtful else row.cells
    with reading.entry(reading.position, partial(to_bytes, row.text)):
        read_row(cells, reading)
    return reading.results


def _read_group(group: RecordGroup, reading: Reading) -> list[Found]:
    with reading.entry(group.position, partial(jsontext.dumps, group.records)):
        if not read_together(group.records, reading):
            raise Unreadable("unknown_shape", "these chunks are not one stream")
    return reading.results


def _no_outputs(name: str, causes: list[str]) -> UserError:
    return UserError("\n  ".join([f"{name} holds no outputs that can be graded", *causes]))


def _is_understood(result: Found) -> bool:
    # A Batch error file has only failed calls, and is not a wrong file for that.
    return not isinstance(result, DeadLetter) or result.cause == "failed_call"


def _request_in(piece: Piece | Row) -> tuple[str, Json] | None:
    """The id and the body, if this is a row of a batch's input."""
    if isinstance(piece, Piece) and not piece.problem and b'"custom_id"' in piece.data:
        with suppress(Unreadable):
            record = jsontext.parse_record(piece.data)
            if (body := batch.request_in(record)) and not jsontext.is_too_deep(record):
                return as_text(record["custom_id"]), body
    return None
