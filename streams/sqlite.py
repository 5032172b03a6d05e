"""Opens the SQLite files that hold stores and indexes."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ..schemas.errors import UserError
from .private_files import make_state_folder


def connect(path: Path, page_bytes: int = 16384) -> sqlite3.Connection:
    """The file is private to its owner, and a commit survives the death of the process."""
    # SQLite gives its journal files the mode of this one. An existing file is not opened here,
    # because closing it would drop the locks that this process's other connections hold.
    if not path.exists():
        make_state_folder(path.parent)
        path.touch(mode=0o600)
    database = sqlite3.connect(path, isolation_level=None, timeout=60)
    database.execute(f"PRAGMA page_size = {page_bytes}")
    database.execute("PRAGMA journal_mode = WAL")
    database.execute("PRAGMA synchronous = NORMAL")
    return database


def purge(database: sqlite3.Connection, folder: Path) -> None:
    """Leave no byte of deleted rows in the file's pages or in its journal."""
    try:
        database.execute("VACUUM")
        is_busy, *_ = database.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
        problem = "another process is reading it" if is_busy else ""
    except sqlite3.OperationalError as error:
        problem = str(error)
    if problem:
        raise UserError(
            f"A database in {folder} may still hold erased bytes: {problem}. Run this again."
        )


@contextmanager
def transaction(database: sqlite3.Connection) -> Iterator[None]:
    """Never await inside it: other tasks share the connection."""
    database.execute("BEGIN IMMEDIATE")
    with database:
        yield
