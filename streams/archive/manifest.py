"""An archive's manifest: where its records came from, and each file's offsets and digest.

This is a stored format. A file belongs to the archive only once the manifest lists it.
"""

import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import BinaryIO

import msgspec
from msgspec import Struct

from ...schemas import jsontext
from ...schemas.errors import UserError
from ...schemas.times import Timestamp
from ..log import Host
from .folder import KIND, MANIFEST_NAME

FORMAT = 1


class Source(Struct, frozen=True):
    host: Host
    # A cluster's id and the prefix; or when a store's first run began.
    id: str


class ArchivedRun(Struct, frozen=True):
    number: int
    started_at: Timestamp
    finished_at: Timestamp | None


class Segment(Struct, frozen=True):
    """One file: a partition's records from the offset `first`, and before `end`."""

    path: str
    topic: str
    partition: int
    first: int
    end: int
    records: int
    bytes: int
    sha256: str


class Span(Struct, frozen=True):
    """A partition is whole from `start` to `end`. Retention took something just before `start`."""

    start: int = 0
    end: int = 0


class Manifest(Struct, kw_only=True):
    kind: str = KIND
    format: int = FORMAT
    source: Source
    runs: list[ArchivedRun] = []
    # By topic and partition.
    spans: dict[str, dict[int, Span]] = {}
    files: list[Segment] = []


def verified_manifest(folder: Path) -> Manifest:
    """The manifest, once it and every file that it lists are found as they were written."""
    manifest = _read(folder)
    for segment in manifest.files:
        inner = PurePosixPath(segment.path)
        if inner.is_absolute() or ".." in inner.parts:
            raise damaged(folder, f"{MANIFEST_NAME} names a file outside it")
        path = folder / inner
        if not path.is_file():
            raise damaged(folder, f"{segment.path} is missing")
        if (size := path.stat().st_size) < segment.bytes:
            raise damaged(folder, f"{segment.path} is cut to {size:,} of {segment.bytes:,} bytes")
        if sha256_of(path) != segment.sha256:
            raise damaged(folder, f"{segment.path} has changed")
    return manifest


def write_manifest(folder: Path, manifest: Manifest) -> str:
    """Returns its digest, which covers every file's."""
    body = jsontext.loads(msgspec.json.encode(manifest))
    digest = jsontext.digest(body)
    with new_file(folder / MANIFEST_NAME) as file:
        text = jsontext.dumps({**body, "digest": digest})
        file.write(msgspec.json.format(text, indent=1) + b"\n")
    return digest


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@contextmanager
def new_file(path: Path) -> Iterator[BinaryIO]:
    """Private to its owner. It takes its name only when all of it is on the disk."""
    draft = draft_of(path)
    try:
        with open(draft, "wb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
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


def damaged(folder: Path, problem: str) -> UserError:
    return UserError(f"The archive in {folder} is damaged: {problem}. Restore it from a copy.")


def newer(folder: Path) -> UserError:
    return UserError(f"The archive in {folder} is from a newer release. Upgrade vetoline.")


def _read(folder: Path) -> Manifest:
    if not (folder / MANIFEST_NAME).is_file():
        raise damaged(folder, f"{MANIFEST_NAME} is missing")
    try:
        body = msgspec.json.decode((folder / MANIFEST_NAME).read_bytes(), type=jsontext.JsonObject)
        if msgspec.convert(body.get("format"), int) > FORMAT:
            raise newer(folder)
        if body.pop("digest", None) == jsontext.digest(body):
            return msgspec.convert(body, Manifest, str_keys=True)
    except (ValueError, msgspec.MsgspecError):
        pass
    raise damaged(folder, f"{MANIFEST_NAME} is cut or has changed")
