"""Streams the cases in files. A bad row is a dead letter, and a bad file a `UserError`."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from pathlib import Path

from ...schemas import jsontext, times
from ...schemas.errors import Unreadable, UserError
from ...schemas.jsontext import Json, as_text
from ...schemas.records import Case, DeadLetter
from .. import skips
from ..mapping import Mapping
from ..reading import Found, Reading
from ..records import read_together
from ..shapes import batch
from ..whole_traces import with_traces_assembled
from .batch_requests import BatchRequests
from .columns import Row
from .gathering import Gatherer, RecordGroup
from .opening import STDIN, pieces_of
from .splitting import Piece

# So many dead letters at the top of a file are held back, to be one error if no case follows.
_HELD_MAX = 100
_HELD_CHARS_MAX = 16 * 1024 * 1024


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


@dataclass
class _Run:
    """What the files of one command share."""

    mapping: Mapping
    skipped: Counter[str]
    reached: Callable[[str], object] | None
    requests: BatchRequests | None = None
    request_files: int = 0

    def prepare(self, path: Path, name: str) -> Iterable[Found]:
        """Check a file, and return what it will give."""
        # A file that can be opened again is tried first, by a run whose counts are thrown away.
        trial = replace(self, mapping=replace(self.mapping, shapes=Counter()), skipped=Counter())
        run = trial if _can_reopen(path) else self
        pieces = pieces_of(path, name, run.mapping, run.skipped)
        first = next(pieces, None)
        if first is None:
            raise UserError(f"{name} is empty: it has no records")
        if _request_in(first):
            return self._keep_requests(chain([first], pieces), name)
        results = run._results(chain([first], pieces), name)
        if run is self:
            return results
        with closing(pieces):
            next(filter(_is_understood, results))
        return self._results(pieces_of(path, name, self.mapping, self.skipped), name)

    def finish(self, files: Iterable[Iterable[Found]], names: str) -> Iterator[Case | DeadLetter]:
        results = with_traces_assembled(chain.from_iterable(files), self.mapping, self.skipped)
        first = next(results, None)
        if first is None:
            raise _no_outputs(names, skips.describe_skipped(self.skipped))
        yield from chain([first], results)
        if self.mapping.met.get(path := self.mapping.paths.get("tools", "")) is False:
            raise UserError(f'No record has "{path}" for --map tools, so no call was graded.')
        if self.requests:
            self.skipped += Counter({skips.UNANSWERED: self.requests.count_unanswered()})
            self.requests.close()

    def _keep_requests(self, pieces: Iterable[Piece | Row], name: str) -> Iterable[Found]:
        self.requests = self.requests or BatchRequests()
        self.request_files += 1
        others: list[Piece | Row] = []
        for piece in pieces:
            if request := _request_in(piece):
                self.requests.add(*request, f"{name}:{piece.place}")
            else:
                others.append(piece)
        return self._read(others, name)

    def _results(self, pieces: Iterable[Piece | Row], name: str) -> Iterator[Found]:
        before = self.skipped.copy()
        results = self._read(pieces, name)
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
        causes = [f"{first.position}: {first.message}"] if first else []
        raise _no_outputs(name, causes + skips.describe_skipped(self.skipped - before))

    def _read(self, pieces: Iterable[Piece | Row], name: str) -> Iterator[Found]:
        gatherer = Gatherer()

        def reading_at(position: str) -> Reading:
            request = self.requests.take if self.requests else None
            return Reading(position, times.now(), self.mapping, self.skipped, request)

        # One reading serves every piece, to spare each case the making of one.
        reading = reading_at(name)
        reading.gather = lambda record: gatherer.take(reading.position, record)
        for piece in pieces:
            reading.position, reading.received_at = f"{name}:{piece.place}", times.now()
            reading.results = []
            if self.reached:
                self.reached(reading.position)
            if found := piece.read(reading):
                yield from found
            elif isinstance(piece, Piece):
                for group in gatherer.ready(len(piece.data)):
                    yield from _read_group(group, reading_at(group.position))
        for group in gatherer.rest():
            yield from _read_group(group, reading_at(group.position))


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
