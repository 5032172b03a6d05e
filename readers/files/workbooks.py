"""Streams the rows of an Excel workbook, as the text that they would be in CSV."""

import warnings
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from datetime import datetime, time
from itertools import chain, islice
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError
from zipfile import BadZipFile, ZipFile

import openpyxl
from openpyxl.utils.escape import unescape

from ...schemas import jsontext
from ...schemas.errors import UserError, did_you_mean, quoted
from .. import skips
from ..mapping import Mapping
from .columns import HEADER_LINES_MAX, NoOutputColumn, Row, column_names, header_among

# All of a workbook's text but its inline cells is in one table, which is read whole.
_TEXT_BYTES_MAX = 256 * 1024 * 1024


def workbook_rows(path: Path, name: str, mapping: Mapping, skipped: Counter[str]) -> Iterator[Row]:
    """Those of every worksheet that has the output column, or of the one that `--records` names."""
    try:
        _require_workbook(path, name)
        with path.open("rb") as file, closing(_loaded(file)) as workbook:
            sheets = _chosen(workbook.worksheets, name, mapping)
            lacking: list[NoOutputColumn] = []
            for sheet in sheets:
                try:
                    yield from _rows(sheet, name, mapping, f"{sheet.title}!" if sheets[1:] else "")
                except NoOutputColumn as error:
                    lacking.append(error)
            if len(lacking) == len(sheets):
                raise lacking[0]
            skipped += Counter({skips.OTHER_SHEET: sum(error.has_cells for error in lacking)})
    except (BadZipFile, ParseError, KeyError, ValueError):
        raise UserError(f"{name} is damaged or cut short: copy or export it again") from None


def _require_workbook(path: Path, name: str) -> None:
    with ZipFile(path) as archive:
        sizes = {entry.filename: entry.file_size for entry in archive.infolist()}
    if "xl/workbook.xml" not in sizes:
        is_inspect = name.endswith(".eval")
        cure = (
            'run "inspect log convert --to json"' if is_inspect else "unpack it, or save it as CSV"
        )
        raise UserError(f"{name} is a zip archive, but not an Excel workbook: {cure}")
    if sizes.get("xl/sharedStrings.xml", 0) > _TEXT_BYTES_MAX:
        raise UserError(f"{name} holds more than the limit of 256 MiB of text: save it as CSV")


def _loaded(file: Any) -> Any:
    # It warns of styles and extensions, none of which changes a value.
    with warnings.catch_warnings(action="ignore"):
        return openpyxl.load_workbook(file, read_only=True, data_only=True)


def _chosen(sheets: list[Any], name: str, mapping: Mapping) -> list[Any]:
    titles = [sheet.title for sheet in sheets]
    if mapping.records and mapping.records not in titles:
        raise UserError(
            f'{name} has no worksheet "{mapping.records}" for --records. It has {quoted(titles)}.'
            + did_you_mean(mapping.records, titles)
        )
    return [sheet for sheet in sheets if mapping.records in (None, sheet.title)]


def _rows(sheet: Any, name: str, mapping: Mapping, prefix: str) -> Iterator[Row]:
    # Some programs write a wrong size, and the rows past it would be left out.
    sheet.reset_dimensions()
    rows = ([_text(value) for value in row] for row in sheet.iter_rows(values_only=True))
    top = list(islice(rows, HEADER_LINES_MAX))
    above = header_among(top, name, mapping)
    header = top[above]
    columns = column_names(header, name, mapping)
    for number, cells in enumerate(chain(top[above + 1 :], rows), above + 2):
        if "".join(cells).strip() and cells != header:
            named = dict.fromkeys(columns, "") | dict(zip(columns, cells, strict=False))
            beyond = enumerate(cells[len(columns) :], len(columns) + 1)
            named |= {f"column_{n}": cell for n, cell in beyond if cell.strip()}
            yield Row(f"{prefix}{number}", jsontext.as_text(named), named)


def _text(value: Any) -> str:
    if isinstance(value, str):
        return jsontext.repaired(unescape(value)).replace("\r\n", "\n")
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, float):
        # Excel itself shows no more digits, and the rest are only rounding.
        return f"{value:.15g}"
    if isinstance(value, datetime):
        return (value.date() if value.time() == time() else value).isoformat()
    return "" if value is None else str(value)
