"""Writes one table as a folder of Parquet files, holding only one file's rows in memory."""

import glob
from collections.abc import Mapping
from pathlib import Path

import duckdb
import msgspec

from ...streams.private_files import make_private_folder

PART_NAMES = "part-*.parquet"

# Of a part's rows as JSON. DuckDB takes a few times as much to convert them.
_PART_BYTES = 8 * 1024 * 1024
_SETTINGS: dict = {"threads": 1, "autoinstall_known_extensions": False}
_encode_into = msgspec.json.Encoder().encode_into


class PartWriter:
    def __init__(self, folder: Path, columns: Mapping[str, str]) -> None:
        make_private_folder(folder)
        self.rows = 0
        self._folder, self._columns = folder, columns
        self._lines = bytearray()
        self._parts = 0

    def add(self, row: Mapping[str, object]) -> None:
        """Keys that name no column are left out."""
        _encode_into({name: row[name] for name in self._columns if name in row}, self._lines, -1)
        self._lines += b"\n"
        self.rows += 1
        if len(self._lines) >= _PART_BYTES:
            self._write_part()

    def finish(self) -> None:
        """An empty table has a file too, so that queries find its columns."""
        if self._lines or not self._parts:
            self._write_part()

    def _write_part(self) -> None:
        # DuckDB reads a file many times faster than it takes rows from Python.
        lines = self._folder / "rows.jsonl"
        lines.write_bytes(self._lines)
        self._lines.clear()
        part = self._folder / PART_NAMES.replace("*", f"{self._parts:05}")
        with duckdb.connect(config=_SETTINGS) as database:
            database.read_json(
                glob.escape(str(lines)),
                columns=dict(self._columns),
                format="newline_delimited",
                hive_partitioning=False,
            ).write_parquet(str(part), compression="zstd")
        part.chmod(0o600)
        lines.unlink()
        self._parts += 1
