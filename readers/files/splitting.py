"""Cuts a stream of JSON into its records, without holding more than one.

Only the boundaries are found here, and `jsontext` parses each record. So a record means the
same in an array as on a line, and a broken one does not end the file, as it would for a
streaming parser.
"""

import re
from collections.abc import Iterator
from functools import partial
from itertools import chain
from typing import TextIO

from msgspec import Struct

from ...schemas.errors import Unreadable
from ..reading import RECORD_BYTES_MAX, Found, Reading, record_too_large
from ..records import read_json

_CHUNK_CHARS = 256 * 1024
_BLANK_LINES_MAX = 8
_FILLER = re.compile(r"\s*+(?:```[a-z]*+\s*+)?")
_BETWEEN_RECORDS = re.compile(r"[\s,\ufeff]*+")
_BARE_VALUE = re.compile(r'"(?:[^"\\\n]++|\\.)*+"?|.[^\n,\[\]{]*+')
_STRING_REST = re.compile(r'(?:[^"\\\n]++|\\[\s\S])*+')
_UP_TO_BRACKET = re.compile(r'(?:[^"\[\]{}]++|"(?:[^"\\\n]++|\\.)*+")*+')


class Piece(Struct, frozen=True, gc=False):
    """One record's bytes. Its place is its line and, in an array, its index: `12[3]`."""

    place: str
    data: bytes
    # Why it could not even be cut out whole.
    problem: Unreadable | None = None

    def read(self, reading: Reading) -> list[Found]:
        if self.problem:
            return [reading.dead_letter(self.problem, self.data)]
        return read_json(self.data, reading)


def to_bytes(text: str) -> bytes:
    """UTF-8, in which any bytes that could not be decoded are back as they were."""
    return text.encode(errors="surrogateescape")


def bounded_line(stream: TextIO, limit: int = RECORD_BYTES_MAX, start: str = "") -> str:
    """The next line. Of one past the limit, only enough is kept to show that it is."""
    line = start if start.endswith("\n") else start + stream.readline(limit + 2)
    tail = line
    while len(line) > limit and tail and not tail.endswith("\n"):
        tail = stream.readline(_CHUNK_CHARS)
    return line


def is_filler(line: str) -> bool:
    """Whether a line is blank, or a Markdown fence that was pasted along with the data."""
    return _FILLER.fullmatch(line) is not None


def json_pieces(stream: TextIO) -> Iterator[Piece]:
    """The records of JSON Lines, of an array, or of pretty-printed objects."""
    number, first = 1, stream.readline(_CHUNK_CHARS)
    while first and is_filler(first):
        number, first = number + first.endswith("\n"), stream.readline(_CHUNK_CHARS)
    if first.lstrip().startswith("["):
        return _JsonDocument(stream, first, number).pieces()
    lines = [bounded_line(stream, start=first)]
    ending = lines[0].rstrip()[-1:]
    if first.lstrip().startswith("{") and ending != "}" and len(lines[0]) <= RECORD_BYTES_MAX:
        # Either an object goes on below, or this is a broken line and the next starts afresh.
        lines.append(bounded_line(stream))
        while lines[-1].isspace() and len(lines) < _BLANK_LINES_MAX:
            lines.append(bounded_line(stream))
        if ending == "[" or not lines[-1].startswith("{"):
            return _JsonDocument(stream, "".join(lines), number).pieces()
    return _lines(chain(lines, iter(partial(bounded_line, stream), "")), number)


def _lines(lines: Iterator[str], start: int) -> Iterator[Piece]:
    for number, line in enumerate(lines, start):
        if line[:1] != "{":
            if line.startswith(("data:", "event:")):
                # A streamed reply, saved as it came over HTTP.
                line = line[5:] if line.startswith("data:") and line[5:].strip() != "[DONE]" else ""
            if is_filler(line):
                continue
        yield Piece(str(number), to_bytes(line.removesuffix("\n")))


class _JsonDocument:
    """A cursor over JSON that is not one record a line."""

    def __init__(self, stream: TextIO, text: str, line: int) -> None:
        self._stream, self._text, self._line = stream, text, line
        self._at = 0

    def pieces(self) -> Iterator[Piece]:
        index: int | None = None  # In the array that is open, if one is.
        while char := self._next_char():
            place = str(self._line) if index is None else f"{self._line}[{index}]"
            if char == ("[" if index is None else "]"):
                self._at += 1
                index = 0 if index is None else None
                continue
            if char in "{[":
                piece = self._bracketed(place)
                yield piece
                if piece.problem and piece.problem.cause == "not_json":
                    return
            elif not is_filler(text := self._take(_BARE_VALUE)):
                yield Piece(place, to_bytes(text))
            index = None if index is None else index + 1
        if index is not None:
            problem = Unreadable("not_json", "not JSON: the array never closes. Was it cut short?")
            yield Piece(str(self._line), b"", problem)

    def _next_char(self) -> str:
        while True:
            self._take(_BETWEEN_RECORDS)
            if self._at < len(self._text):
                return self._text[self._at]
            if not self._read_on():
                return ""

    def _take(self, pattern: re.Pattern[str]) -> str:
        start, self._at = self._at, self._end_of(pattern, self._at)
        self._line += self._text.count("\n", start, self._at)
        return self._text[start : self._at]

    def _end_of(self, pattern: re.Pattern[str], start: int) -> int:
        match = pattern.match(self._text, start)
        return match.end() if match else start

    def _read_on(self) -> bool:
        more = self._stream.read(_CHUNK_CHARS)
        self._text, self._at = self._text[self._at :] + more, 0
        return bool(more)

    def _bracketed(self, place: str) -> Piece:
        kept: list[str] = []
        size, depth, in_string = 0, 0, False
        while True:
            text, end, closed = self._text, self._at, False
            while not closed:
                end = self._end_of(_STRING_REST if in_string else _UP_TO_BRACKET, end)
                char = text[end : end + 1]
                if char in ("", "\\"):  # The chunk ends here, perhaps within an escape.
                    break
                end += 1
                if in_string or char == '"':
                    in_string = not in_string
                else:
                    depth += 1 if char in "{[" else -1
                    closed = depth == 0
            if size <= RECORD_BYTES_MAX:
                kept.append(text[self._at : end])
            size += end - self._at
            self._line += text.count("\n", self._at, end)
            self._at = end
            if closed:
                problem = record_too_large() if size > RECORD_BYTES_MAX else None
                return Piece(place, to_bytes("".join(kept)), problem)
            if not self._read_on():
                message = "not JSON: a bracket never closes, so nothing from here on can be read"
                return Piece(place, to_bytes("".join(kept)), Unreadable("not_json", message))
