"""An archive's manifest: where its records came from, and each file's offsets and digest.

This is a stored format. A file belongs to the archive only once the manifest lists it.
"""

import hashlib
from pathlib import Path, PurePosixPath

import msgspec
from msgspec import Struct

from ...schemas import jsontext
from ...schemas.erasures import Erasure
from ...schemas.errors import UserError
from ...schemas.times import Timestamp
from ..log import Host
from ..private_files import new_file
from .folder import KIND, MANIFEST_NAME

FORMAT = 1


class ArchiveSource(Struct, frozen=True):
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


class OffsetRange(Struct, frozen=True):
    """The offsets of a partition that are archived without a gap."""

    start: int = 0
    end: int = 0


class Manifest(Struct, kw_only=True):
    kind: str = KIND
    format: int = FORMAT
    source: ArchiveSource
    runs: list[ArchivedRun] = []
    # By topic and partition.
    spans: dict[str, dict[int, OffsetRange]] = {}
    files: list[Segment] = []
    # Each has amended the files, whether it was made here or in the source.
    erasures: list[Erasure] = []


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
    """Write the manifest and return its digest, which covers the digests of all files."""
    body = jsontext.loads(msgspec.json.encode(manifest))
    digest = jsontext.digest(body)
    with new_file(folder / MANIFEST_NAME) as file:
        text = jsontext.dumps({**body, "digest": digest})
        file.write(msgspec.json.format(text, indent=1) + b"\n")
    return digest


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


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
