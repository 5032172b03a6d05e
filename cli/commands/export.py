from pathlib import Path

import click

from ...analytics.candidate import Candidate
from ...audit.export.exporting import export_tables
from ...reporting.terminal import Progress
from ..options.candidates import candidate_options
from ..options.common import LOG, Common, common_options
from ..options.reports import show


@click.command()
@click.argument("folder", metavar="DIR", type=click.Path(path_type=Path, file_okay=False))
@candidate_options
@common_options(*LOG, "json")
def export(folder: Path, candidate: Candidate, common: Common) -> None:
    """Write the cases that "report" counts as masked Parquet, for DuckDB, pandas or Polars.

    The tables are DIR/decisions, grades, labels and feedback. They replace those of an earlier
    export, and are private to their owner.

    \b
    Example:
      vetoline export tables --since 7d
    """
    with Progress("Read") as progress:
        done = common.with_log(
            lambda log: export_tables(log, common.store, candidate, folder, progress.update)
        )
    show(done, common.json)
