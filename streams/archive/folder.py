"""Recognises and locks an archive's folder, without loading anything that reads one."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ...schemas.errors import UserError
from ...schemas.topics import Topic
from ..private_files import make_private_folder

MANIFEST_NAME = "manifest.json"
KIND = "vetoline archive"


def is_archive(folder: Path) -> bool:
    """Also true of a damaged archive, so that the damage is what gets reported."""
    manifest = folder / MANIFEST_NAME
    if manifest.is_file() and KIND.encode() in manifest.read_bytes():
        return True
    return any(any((folder / topic).glob("*.avro")) for topic in Topic)


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    if folder.is_file():
        raise UserError(f"{folder} is a file, and an archive is a folder. Choose another name.")
    make_private_folder(folder)
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise UserError(f"Another process is writing to {folder}. Wait for it.") from None
        yield
    finally:
        os.close(descriptor)
