"""Streams the cases in files. A bad row is a dead letter, and a bad file a `UserError`."""

from collections import Counter, defaultdict
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing, suppress
from functools import partial
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

from ..schemas import jsontext, times
from ..schemas.errors import Unreadable, UserError
from ..schemas.jsontext import JsonObject
from ..schemas.records import Case, DeadLetter
from . import skips
from .joiner import EventJoiner
from .mapping import Mapping
from .messages import read_json
from .opening import STDIN, opened
from .reading import Reading
from .shapes import batch, flat, langfuse
from .sheets import Row, Sheet
from .splitting import Piece, json_pieces, to_bytes

if TYPE_CHECKING:
    from .batch_requests import BatchRequests

# So many dead letters at the top of a file are held back, to be one error if no case follows.
_HELD_MAX = 100
_HELD_CHARS_MAX = 16 * 1024 * 1024

_Results = Iterable[Case | DeadLetter]


def read_files(
    paths: Sequence[Path],
    mapping: Mapping,
    skipped: Counter[str] | None = None,
    reached: Callable[[str], object] | None = None,
) -> Iterator[Case | DeadLetter]:
    """The cases in these files, in order. `-` is standard input.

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
    return run.finish(prepared[number] for number in range(len(paths)))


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
        self._joiner = EventJoiner()
        self._requests: BatchRequests | None = None
        self.request_files = 0

    def prepare(self, path: Path, name: str) -> _Results:
        """Check a file, and return what it will give."""
        pieces = _pieces(path, name, self._mapping)
        first = next(pieces, None)
        if first is None:
            raise UserError(f"{name} is empty: it has no records")
        if _request_in(first):
            return self._keep_requests(chain([first], pieces), name)
        if not _can_reopen(path):
            return self._results(chain([first], pieces), name, self._skipped, self._joiner)
        with closing(pieces):
            trial = self._results(chain([first], pieces), name, Counter(), EventJoiner())
            next(filter(_is_understood, trial))
        return self._results(_pieces(path, name, self._mapping), name, self._skipped, self._joiner)

    def finish(self, files: Iterable[_Results]) -> Iterator[Case | DeadLetter]:
        yield from chain.from_iterable(files)
        if self._requests:
            self._skipped += Counter({skips.UNANSWERED: self._requests.count_unanswered()})
            self._requests.close()

    def _keep_requests(self, pieces: Iterable[Piece | Row], name: str) -> _Results:
        from .batch_requests import BatchRequests

        self._requests = self._requests or BatchRequests()
        self.request_files += 1
        others: list[Case | DeadLetter] = []
        for piece in pieces:
            if request := _request_in(piece):
                self._requests.add(request, f"{name}:{piece.place}")
            else:
                others += self._read(piece, name, self._skipped, self._joiner)
        return others

    def _results(
        self, pieces: Iterable[Piece | Row], name: str, skipped: Counter[str], joiner: EventJoiner
    ) -> Iterator[Case | DeadLetter]:
        before = skipped.copy()
        results = chain.from_iterable(self._read(one, name, skipped, joiner) for one in pieces)
        held: list[DeadLetter] = []
        first, held_chars = None, 0
        for count, result in enumerate(results):
            if isinstance(result, Case) or _is_understood(result):
                yield from chain(held, [result], results)
                return
            first = first or result
            held.append(result)
            held_chars += len(result.payload)
            if count >= _HELD_MAX or held_chars > _HELD_CHARS_MAX:
                yield from held
                held.clear()
        causes = skips.describe_skipped(skipped - before)
        if first:
            causes.insert(0, f"{first.position}: {first.message}")
        raise UserError("\n  ".join([f"{name} holds no outputs that can be graded", *causes]))

    def _read(
        self, piece: Piece | Row, name: str, skipped: Counter[str], joiner: EventJoiner
    ) -> list[Case | DeadLetter]:
        request = self._requests.take if self._requests else None
        position = f"{name}:{piece.place}"
        if self._reached:
            self._reached(position)
        reading = Reading(position, times.now(), self._mapping, skipped, joiner, request)
        if isinstance(piece, Piece):
            return piece.refused(reading) or read_json(piece.data, reading)
        reading.original = piece.cells
        with reading.entry(position, partial(to_bytes, piece.text)):
            is_export = not self._mapping.paths.get("output") and langfuse.matches(piece.cells)
            (langfuse if is_export else flat).read(piece.cells, reading)
        return reading.results


def _is_understood(result: Case | DeadLetter) -> bool:
    # A Batch error file has only failed calls, and is not a wrong file for that.
    return isinstance(result, Case) or result.cause == "failed_call"


def _pieces(path: Path, name: str, mapping: Mapping) -> Generator[Piece | Row]:
    with opened(path, name) as (text, is_sheet):
        yield from Sheet(text, name, mapping).rows() if is_sheet else json_pieces(text)


def _request_in(piece: Piece | Row) -> JsonObject | None:
    if isinstance(piece, Piece) and not piece.problem and b'"custom_id"' in piece.data:
        with suppress(Unreadable):
            record = jsontext.parse_record(piece.data)
            if batch.is_request(record) and not jsontext.is_too_deep(record):
                return record
    return None
