"""Writes `--out`: a decision a line, as JSON or as a sheet."""

import csv
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from ..schemas.jsontext import as_text
from ..schemas.records import Decision
from ..streams.batching import lines_of
from ..streams.private_files import open_private

Writer = Callable[[Sequence[Decision]], object]

_SEPARATORS = {".csv": ",", ".tsv": "\t"}
# A spreadsheet would run these as formulas, and round or strip these numbers.
_NOT_TEXT = re.compile(r"\s*[=+\-@＝＋－＠]|[\t\r\n]|\d{16,}$|0\d+$")


@contextmanager
def decision_writer(path: Path, graders: Sequence[str]) -> Iterator[Writer]:
    path.parent.mkdir(parents=True, exist_ok=True)
    separator = _SEPARATORS.get(path.suffix.lower())
    if separator is None:
        with open(path, "wb", opener=open_private) as lines:
            yield lambda decisions: lines.write(lines_of(decisions))
        return
    # The byte order mark is how Excel knows that it is UTF-8.
    with open(path, "w", encoding="utf-8-sig", newline="", opener=open_private) as file:
        sheet = csv.writer(file, delimiter=separator, quoting=csv.QUOTE_ALL)
        columns = ["case_id", "disposition", "vetoed", "reasons", "missing", "routes"]
        for name in graders:
            columns += name, f"{name}.label", f"{name}.score", f"{name}.evidence"
        sheet.writerow(map(_inert, [*columns, "slices", "probability", "case_key", "decision_id"]))
        yield lambda decisions: sheet.writerows(map(_row, decisions))


def _row(decision: Decision) -> list[object]:
    cells: list[object] = [
        decision.case_id,
        decision.disposition,
        as_text(decision.vetoed),
        " ".join(reason.code for reason in decision.reasons),
        " ".join(decision.missing),
        " ".join(decision.routes),
    ]
    for grade in decision.grades:
        cells += grade.status, grade.label, grade.score, as_text(grade.evidence or "")
    cells += as_text(decision.slices or ""), decision.probability, decision.case_key, decision.id
    return [_inert(cell) for cell in cells]


def _inert(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and _NOT_TEXT.match(cell) else cell
