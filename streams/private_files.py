"""Makes the files and folders that hold raw text, which only their owner may read."""

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO


def make_private_folder(path: Path) -> None:
    """`mkdir(parents=True)` would leave the parents that it makes open to all."""
    for folder in reversed([path, *path.parents]):
        if not folder.exists():
            folder.mkdir(mode=0o700, exist_ok=True)


def make_state_folder(path: Path) -> None:
    """A private folder that git ignores, since it will hold raw text."""
    is_ours = not path.exists() or path.name == ".vetoline"
    make_private_folder(path)
    if is_ours and not (path / ".gitignore").exists():
        (path / ".gitignore").touch(mode=0o600)
        (path / ".gitignore").write_text("*\n")


def open_private(name: str | Path, flags: int) -> int:
    """An `opener` for `open`. A file that exists is made private too, but not a pipe or device."""
    descriptor = os.open(name, flags, 0o600)
    found = os.fstat(descriptor)
    if stat.S_ISREG(found.st_mode) and found.st_uid == os.geteuid():
        os.fchmod(descriptor, 0o600)
    return descriptor


@contextmanager
def new_file(path: Path) -> Iterator[BinaryIO]:
    """Write a private file atomically: it gets its name only when it is whole and on disk."""
    draft = draft_of(path)
    try:
        with open(draft, "wb", opener=open_private) as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)


def draft_of(path: Path) -> Path:
    return path.with_name(f".{path.name}.part")
