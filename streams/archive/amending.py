"""Removes erased text from an archive's files.

A changed file gets a new name, the manifest is replaced, and only then is the old file deleted.
So the archive verifies at every moment, and a second run deletes what a killed one left.
"""

from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from ...schemas.erasures import Erased, Erasure
from ...schemas.topics import WITH_TEXT, WITHOUT_KEYS, Topic
from ..private_files import new_file
from .containers import changed_blocks, copy_container
from .manifest import Manifest, Segment, sha256_of, write_manifest


def amend(folder: Path, manifest: Manifest, new: Sequence[Erasure]) -> str:
    """Call it with the folder locked. Returns the manifest's digest."""
    if new:
        manifest.erasures = [*manifest.erasures, *new]
        erased, number = Erased(new), len(manifest.erasures)
        manifest.files = [_amended(folder, one, erased, number) for one in manifest.files]
    digest = write_manifest(folder, manifest)
    listed = {folder / segment.path for segment in manifest.files}
    for topic in Topic:
        for path in {*(folder / topic).glob("*.avro"), *(folder / topic).glob(".*.part")} - listed:
            path.unlink()
    return digest


def _amended(folder: Path, segment: Segment, erased: Erased, number: int) -> Segment:
    if segment.topic not in WITH_TEXT:
        return segment

    def may_change(block: bytes) -> bool:
        return segment.topic in WITHOUT_KEYS or erased.has_case_in(block, is_json=False)

    name = f"{segment.topic}/{segment.partition:04}-{segment.first:012}-amended-{number}.avro"
    with (folder / segment.path).open("rb") as old:
        if not (places := changed_blocks(old, may_change, erased.applied_to)):
            return segment
        with new_file(folder / name) as file:
            copy_container(old, file, places, erased.applied_to)
    size, sha256 = (folder / name).stat().st_size, sha256_of(folder / name)
    return replace(segment, path=name, bytes=size, sha256=sha256)
