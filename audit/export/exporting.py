"""Exports the cases that `report` counts. The tables get their names only when all are whole."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb

from ...analytics.cache import OnProgress
from ...analytics.candidate import Candidate
from ...analytics.decided import decided_cases
from ...analytics.model import current_model
from ...analytics.periods import periods_of
from ...reporting.document import Condition, Document, TextTable
from ...reporting.wording import counted
from ...schemas.errors import UserError
from ...streams.log import Log
from ...streams.private_files import make_private_folder
from .parts import PART_NAMES, PartWriter
from .tables import COLUMNS, feedback_row, rows_of


@dataclass
class Exported:
    """The result of `export`."""

    folder: str
    # By table.
    rows: dict[str, int]
    # The run was killed, or is still going.
    unfinished: bool
    # These count the cases that have no row.
    pending: int
    in_other_periods: int
    removed: int

    def as_document(self) -> Document:
        cases = counted(self.rows["decisions"], "case")
        document = Document("export", f"Exported {cases} to {self.folder}.")
        rows = [[table, f"{count:,}"] for table, count in self.rows.items()]
        document.tables.append(TextTable("", ["Table", ">Rows"], rows, whole=True))
        if self.unfinished:
            document.warnings.append("The run has not read all its input.")
        if self.pending:
            document.warnings.append(f"Left out {counted(self.pending, 'case')} not yet decided.")
        if self.in_other_periods:
            document.warnings.append(
                f"Left out {counted(self.in_other_periods, 'case')} under another policy, grader "
                "version or freeze, as report does. Choose those with --since and --until."
            )
        if self.removed:
            gone = f"retention took {counted(self.removed, 'case')} meanwhile; run it again"
            document.checks.append(Condition("export", "incomplete", gone))
        return document


async def export_tables(
    folder: Path, log: Log, store: Path, candidate: Candidate, on_progress: OnProgress
) -> Exported:
    """`store` is where the read model is kept."""
    unfinished = log.host == "store" and not log.is_finished()
    with _replacing_tables(folder) as draft:
        writers = {name: PartWriter(draft / name, columns) for name, columns in COLUMNS.items()}
        async with current_model(log, store, on_progress) as model:
            *others, period = periods_of(model, candidate)
            has_rates, limits = period.summary.stands_for_all, model.deployments.negative_at_most
            async for cases in decided_cases(log, model, period.cases):
                for case in cases:
                    for table, row in rows_of(case, has_rates, limits):
                        writers[table].add(row)
                on_progress(writers["decisions"].rows)
            for given in model.feedback_without_case(candidate):
                writers["feedback"].add(feedback_row(given, limits))
            exported = Exported(
                str(folder),
                {name: writer.rows for name, writer in writers.items()},
                unfinished,
                pending=model.cases(candidate).having(lambda one: one.is_pending).size(),
                in_other_periods=sum(one.cases.size() for one in others),
                removed=period.cases.size() - writers["decisions"].rows,
            )
        for writer in writers.values():
            writer.finish()
    return exported


@contextmanager
def _replacing_tables(folder: Path) -> Iterator[Path]:
    """A private folder to write in. Its tables then replace those of an earlier export."""
    for table in (folder / name for name in COLUMNS):
        if table.exists() and not all(path.match(PART_NAMES) for path in table.iterdir()):
            raise UserError(f"{table} holds files that no export wrote. Choose another folder.")
    make_private_folder(folder)
    with TemporaryDirectory(prefix=".export-", dir=folder.resolve()) as name:
        draft = Path(name)
        try:
            yield draft
        except duckdb.IOException as error:
            raise UserError(f"{folder} cannot be written: {error}") from None
        # All the old ones go first, so that a kill cannot leave old tables beside new ones.
        for table in COLUMNS:
            if (folder / table).exists():
                (folder / table).rename(draft / f"old-{table}")
        for table in COLUMNS:
            (draft / table).rename(folder / table)
