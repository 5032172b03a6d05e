"""Cuts CSV and TSV into rows of text, as spreadsheets and people really save them."""

import csv
import re
from collections import deque
from collections.abc import Iterator
from typing import TextIO

from ...schemas.cases import INPUT_BYTES_MAX, too_large
from ...schemas.errors import Unreadable, UserError
from ..mapping import Mapping
from .columns import HEADER_LINES_MAX, Row, column_names, header_among
from .splitting import Piece, bounded_line, is_filler, to_bytes

_SEPARATORS = ",;\t|"
_HEADER_CHARS_MAX = 64 * 1024
# In a sheet with semicolons, "1.200" may be a thousand and more.
_AMBIGUOUS_NUMBER = re.compile(r"\d[.,]\d{3}(?!\d)")


class _Lines:
    """Feeds the csv module, and keeps the lines of the row in hand so that they can be reread."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        self.ahead: deque[str] = deque()
        self.row: list[str] = []
        self.number = 1  # Of the row's first line.
        self._row_chars = 0

    def __iter__(self) -> "_Lines":
        return self

    def __next__(self) -> str:
        line = self._read()
        if not line:
            raise StopIteration
        self.row.append(line)
        self._row_chars += len(line)
        if self._row_chars > INPUT_BYTES_MAX + 1:
            raise too_large()
        return line

    def _read(self) -> str:
        return self.ahead.popleft() if self.ahead else bounded_line(self._stream, INPUT_BYTES_MAX)

    def start_row(self) -> None:
        self.number += len(self.row)
        self.row, self._row_chars = [], 0

    def give_back_all_but_first(self) -> None:
        self.ahead.extendleft(reversed(self.row[1:]))
        del self.row[1:]

    def drop_rest_of_cell(self) -> None:
        is_open = sum(line.count('"') for line in self.row) % 2
        while is_open and (line := self._read()):
            self.number += 1
            is_open ^= line.count('"') % 2


class Sheet:
    """Making one finds the header, or raises `UserError`."""

    def __init__(self, stream: TextIO, name: str, mapping: Mapping) -> None:
        csv.field_size_limit(max(csv.field_size_limit(), INPUT_BYTES_MAX + 1))
        self._name, self._lines = name, _Lines(stream)
        self._reread_to = 0
        top = self._lines.ahead
        while len(top) < HEADER_LINES_MAX and (line := bounded_line(stream, INPUT_BYTES_MAX)):
            top.append(line)
            if len(line) > _HEADER_CHARS_MAX:
                break
        above, self._separator = self._find_header(list(top), mapping)
        for _ in range(above):
            top.popleft()
        self._lines.number += above
        self._reader = csv.reader(
            self._lines,
            delimiter=self._separator,
            strict=True,
            # A cell's leading space is its own, unless the header is spaced out too.
            skipinitialspace=top[0].count(self._separator + " ")
            == max(top[0].count(self._separator), 1),
        )
        try:
            self._header = next(self._reader)
        except (csv.Error, Unreadable):
            raise UserError(f"{name}:{above + 1}: a quote in the header is not closed") from None
        self._columns = column_names(self._header, name, mapping)

    def _find_header(self, lines: list[str], mapping: Mapping) -> tuple[int, str]:
        """The header's index among the lines, and its separator."""
        separators = "\t" + _SEPARATORS if ".tsv" in self._name.lower() else _SEPARATORS
        if lines and (declared := re.fullmatch(r'"?sep=(.)"?\s*', lines[0], re.IGNORECASE)):
            separators, lines = declared[1], ["", *lines[1:]]
        splits = [_split(line[:_HEADER_CHARS_MAX], one) for line in lines for one in separators]
        number, choice = divmod(header_among(splits, self._name, mapping), len(separators))
        return number, separators[choice]

    def rows(self) -> Iterator[Row | Piece]:
        """Each row, or the piece of the file that cannot be one."""
        lines = self._lines
        while True:
            lines.start_row()
            number = lines.number
            try:
                cells = self._next_cells()
                if cells is None:
                    return
                text = "".join(lines.row)
                if "".join(cells).strip() and cells != self._header and not is_filler(text):
                    yield Row(str(number), text, self._named(cells, text))
            except Unreadable as problem:
                yield Piece(str(number), to_bytes("".join(lines.row)), problem)

    def _next_cells(self) -> list[str] | None:
        lines = self._lines
        try:
            return next(self._reader, None)
        except Unreadable:
            # A huge cell, unless a row follows its first line: then its quote was never closed.
            if len(lines.row) < 3 or not self._fits(_split(lines.row[1], self._separator)):
                if len(lines.row[-1]) <= INPUT_BYTES_MAX:
                    lines.drop_rest_of_cell()
                raise
        except csv.Error:
            pass
        # The quote must not swallow the rows below. Rereading each only once keeps time linear.
        if lines.number >= self._reread_to:
            self._reread_to = lines.number + len(lines.row) - 1
            lines.give_back_all_but_first()
        # Much TSV is written with no quoting at all, so that a quote is only text.
        cells = lines.row[0].removesuffix("\n").split("\t")
        if self._separator == "\t" and len(lines.row) == 1 and self._fits(cells):
            return cells
        extent = f" (it runs on for {len(lines.row)} lines)" if len(lines.row) > 1 else ""
        raise Unreadable(
            "bad_row", f'a quoted cell is not closed{extent}. Within quotes, write a quote as ""'
        )

    def _fits(self, cells: list[str]) -> bool:
        width = len(self._columns)
        return width <= len(cells) <= len(self._header) and not "".join(cells[width:]).strip()

    def _named(self, cells: list[str], text: str) -> dict[str, str]:
        if not self._fits(cells):
            raise Unreadable(
                "bad_row",
                f"it has {len(cells)} cells, but the header has {len(self._columns)}. "
                "A cell that holds the separator or a line break needs quotes",
            )
        named = dict(zip(self._columns, cells, strict=False))
        if self._separator == ";" and _AMBIGUOUS_NUMBER.search(text):
            named["source.separator"] = ";"
        return named


def _split(line: str, separator: str) -> list[str]:
    cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    return [cell.strip() for cell in cells]
