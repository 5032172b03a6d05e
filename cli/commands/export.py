from functools import partial
from pathlib import Path

import click

from ...audit.export.exporting import export_tables
from ..common import Common
from ..options import CANDIDATE, FOLDER, LOG, command


@command(*CANDIDATE, *LOG, "json")
@click.argument("folder", metavar="DIR", type=FOLDER)
def export(folder: Path, common: Common) -> None:
    """Write the cases that "report" counts as masked Parquet, for DuckDB, pandas or Polars.

    The tables are DIR/decisions, grades, labels and feedback. They replace those of an earlier
    export, and are private to their owner.

    \b
    Example:
      vetoline export tables --since 7d
    """
    common.show(common.ask(partial(export_tables, folder)))
