"""Finds the header of a sheet, and names its columns."""

from collections import Counter
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from ...schemas.errors import UserError, did_you_mean, quoted
from ..mapping import Mapping
from ..reading import Found, Reading
from ..records import read_row
from ..shapes.flat import OUTPUT_NAMES, folded, shown_keys
from .splitting import to_bytes

HEADER_LINES_MAX = 50
# A sheet with none of the output's names may hold conversations, or another tool's export.
_OTHER_NAMES = ("messages", "conversations", "context.span_id", "run_type")


class Row(NamedTuple):
    place: str
    text: str
    cells: dict[str, str]

    def read(self, reading: Reading) -> list[Found]:
        with reading.entry(reading.position, partial(to_bytes, self.text)):
            read_row(self.cells, reading)
        return reading.results


class NoOutputColumn(UserError):
    def __init__(self, message: str, has_cells: bool) -> None:
        super().__init__(message)
        self.has_cells = has_cells


def header_among(rows: Sequence[Sequence[str]], name: str, mapping: Mapping) -> int:
    """The index of the widest row that names the output column."""
    output = mapping.paths.get("output")
    filled = {n: some for n, row in enumerate(rows) if (some := [c for c in row if c.strip()])}
    if not filled:
        raise NoOutputColumn(f"{name} is empty", has_cells=False)
    for wanted in [{folded(output)}] if output else [{*OUTPUT_NAMES}, {*_OTHER_NAMES}]:
        if headers := [n for n, cells in filled.items() if wanted & set(map(folded, cells))]:
            return max(headers, key=lambda number: len(filled[number]))
    likeliest = next((cells for cells in filled.values() if len(cells) > 1), filled[min(filled)])
    columns = shown_keys(cell.strip() for cell in likeliest)
    raise NoOutputColumn(
        f'{name} has no column "{output or "output"}". Its columns are {quoted(columns)}.'
        f"{did_you_mean(output or 'output', columns)} Name the one that holds the model's output "
        "with --output-column NAME, or --map output=NAME.",
        has_cells=True,
    )


def column_names(header: Sequence[str], name: str, mapping: Mapping) -> list[str]:
    """The names, trimmed. A mapped column is spelt as the mapping spells it."""
    mapped = {folded(path): path for path in mapping.paths.values()}
    names = [mapped.get(folded(cell), cell.strip()) for cell in header]
    while not names[-1]:
        names.pop()
    names = [one or f"column_{number}" for number, one in enumerate(names, 1)]
    if repeated := [one for one, count in Counter(map(folded, names)).items() if count > 1]:
        raise UserError(
            f"{name} has more than one column {quoted(shown_keys(repeated))}: rename one"
        )
    for field, path in mapping.paths.items():
        if path not in names:
            raise UserError(
                f'{name} has no column "{path}" for {field}.{did_you_mean(path, names)}'
            )
    return names
