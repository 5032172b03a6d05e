"""Streams a Parquet file's rows, each as the JSON record that it would be on a line."""

import glob
from collections.abc import Iterator
from pathlib import Path

import duckdb

from ...schemas.errors import UserError
from .splitting import Piece

_ROWS = 256
_SETTINGS: dict = {"threads": 1, "autoinstall_known_extensions": False}
_QUERY = 'SELECT to_json("whole row") FROM read_parquet(?, hive_partitioning = false) "whole row"'


def parquet_pieces(path: Path, name: str) -> Iterator[Piece]:
    try:
        with duckdb.connect(config=_SETTINGS) as database:
            # Otherwise a time, and so its case's key, would depend on the machine.
            database.execute("SET TimeZone = 'UTC'")
            database.execute(_QUERY, [glob.escape(str(path.resolve()))])
            batches = iter(lambda: database.fetchmany(_ROWS), [])
            for number, (row,) in enumerate((row for rows in batches for row in rows), 1):
                yield Piece(str(number), row.encode())
    except duckdb.Error:
        raise UserError(f"{name} is damaged or cut short: copy or export it again") from None
