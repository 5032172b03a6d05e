"""Tells an archive's folder from a store's, without loading anything that reads one."""

from pathlib import Path

from ...schemas.topics import Topic

MANIFEST_NAME = "manifest.json"
KIND = "vetoline archive"


def is_archive(folder: Path) -> bool:
    """Also true of a damaged archive, so that the damage is what gets reported."""
    manifest = folder / MANIFEST_NAME
    if manifest.is_file() and KIND.encode() in manifest.read_bytes():
        return True
    return any(any((folder / topic).glob("*.avro")) for topic in Topic)
