"""Lists people's labels, and exports the labelled cases for calibration."""

import shlex
from pathlib import Path

from msgspec import Struct
from msgspec.structs import asdict

from ..readers import Mapping, read_files
from ..reporting.document import Document, TextTable
from ..reporting.wording import counted
from ..schemas.errors import UserError
from ..schemas.jsontext import dumps
from ..schemas.labels import Label, current_labels
from ..schemas.topics import Topic
from ..streams.log import Log
from ..streams.private_files import new_file
from .labels import labelled_cases, read_labels

_NONE_YET = 'There are no labels yet. Give some in "vetoline console" or with "vetoline label".'


class ListedLabel(Label, frozen=True, kw_only=True):
    # None if the log holds no decision of the case.
    case_id: str | None
    corrected: bool

    def as_row(self) -> list[str]:
        case, given = self.case_id or self.case_key, self.at[:16].replace("T", " ")
        notes = filter(None, ["blind" * self.blind, self.mark, "corrected" * self.corrected])
        return [case, self.criterion, self.label, self.by, given, ", ".join(notes), self.rationale]


class LabelList(Struct):
    labels: list[ListedLabel]

    def as_document(self) -> Document:
        rows = [one.as_row() for one in self.labels]
        headers = ["Case", "Criterion", "Label", "By", "Given", "Notes", "Rationale"]
        headline = counted(len(rows), "label") if rows else _NONE_YET
        return Document("labels", headline, tables=[TextTable("", headers, rows, whole=True)])


class LabelExport(Struct):
    cases: int
    # Labelled cases that the log does not hold.
    left_out: int


async def list_labels(log: Log) -> LabelList:
    """Every label of every run, corrected ones too. Those of a replaced case are left out."""
    history = await read_labels(log)
    ids: dict[str, str | None] = dict.fromkeys(label.case_key for label in history)
    async for entries in log.across_runs().read(Topic.DISPOSITIONS, partitions=None if ids else ()):
        for _, _, decision in entries:
            ids.pop(decision.case_key if decision.replaced_by else decision.replaces, None)
            if decision.case_key in ids:
                ids[decision.case_key] = decision.case_id
    current = set(current_labels(history))
    return LabelList(
        [
            ListedLabel(**asdict(one), case_id=ids[one.case_key], corrected=one not in current)
            for one in history
            if one.case_key in ids
        ]
    )


async def export_labels(log: Log, out: Path) -> LabelExport:
    """An existing file is replaced only if no case of it would be lost."""
    has_cases = out.is_file() and out.stat().st_size
    others = {case.id for case in read_files([out], Mapping())} if has_cases else set()
    if not (history := (await list_labels(log)).labels):
        raise UserError(_NONE_YET)
    out.parent.mkdir(parents=True, exist_ok=True)
    written = 0
    # A scan can be tested only on raw text, so the file is as private as the store.
    with new_file(out) as lines:
        async for row in labelled_cases(log, history):
            lines.write(dumps(row) + b"\n")
            others.discard(row["id"])
            written += 1
        if others:
            raise UserError(
                f"{out} has {counted(len(others), 'case')} that this would lose. "
                "Choose another name."
            )
    return LabelExport(written, len({label.case_key for label in history}) - written)


def export_document(done: LabelExport, out: Path) -> Document:
    notes = [f"Next: vetoline calibrate {shlex.quote(str(out))}"]
    if done.left_out:
        gone = counted(done.left_out, "labelled case")
        notes.insert(0, f"Left out: {gone} that the log does not hold.")
    headline = f"Wrote {counted(done.cases, 'case')} to {out}, with their text unmasked."
    return Document("labels", headline, notes=notes)
