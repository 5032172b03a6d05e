"""Adds what is new in a log to an archive.

Files are only added, and the manifest is replaced last. So after a crash the archive is what it
was before, and the next run writes the unlisted files again. The log's erasures are applied first.
"""

import os
from collections import Counter
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing, nullcontext
from dataclasses import dataclass, field
from pathlib import Path

from ..reporting.document import Condition, Document, TextTable
from ..reporting.wording import counted
from ..schemas.erasures import Erased
from ..schemas.errors import UserError
from ..schemas.topics import COMPACTED, Topic
from ..streams.archive.amending import amend
from ..streams.archive.containers import ContainerWriter
from ..streams.archive.folder import MANIFEST_NAME, is_archive, locked
from ..streams.archive.log import ArchiveLog
from ..streams.archive.manifest import (
    ArchivedRun,
    ArchiveSource,
    Manifest,
    OffsetRange,
    Segment,
    sha256_of,
    verified_manifest,
    write_manifest,
)
from ..streams.embedded.log import StoreLog
from ..streams.log import Entry, Log, records_of
from ..streams.private_files import draft_of, make_private_folder, new_file

# Not archived: their records reappear on other topics, unless sampling left them out.
_INBOUND = (Topic.OUTPUTS, Topic.SPANS, Topic.OVERRIDES, Topic.FEEDBACK)
# End offsets are read in this order, so that no decision is archived without its grades and case.
_CAUSES_LAST = (
    *(Topic.DISPOSITIONS, Topic.REVIEWS, Topic.GRADES),
    *(Topic.JUDGE_REQUESTS, Topic.CASES, Topic.POLICIES),
)
ARCHIVED = (*(topic for topic in Topic if topic not in _INBOUND + _CAUSES_LAST), *_CAUSES_LAST)

_FILE_BYTES = 128 * 1024 * 1024


@dataclass
class Archived:
    """The result of `archive`. The counts are of records, by topic."""

    folder: str
    files: int = 0
    # Those of the source that the archive had not had.
    erasures: int = 0
    added: Counter[str] = field(default_factory=Counter)
    # Taken by retention before any run could copy them.
    removed: Counter[str] = field(default_factory=Counter)
    # Not a record of its topic that this release can read.
    unreadable: Counter[str] = field(default_factory=Counter)
    # Of the manifest. A copy kept elsewhere detects even a rewrite of both files and manifest.
    digest: str = ""

    def as_document(self) -> Document:
        document = Document("archive", f"{self.folder} is whole and up to date.")
        if self.files:
            document.headline = f"Added {counted(self.added.total(), 'record')} to {self.folder}."
            rows = [[topic, f"{count:,}"] for topic, count in sorted(self.added.items())]
            document.tables.append(TextTable("", ["Topic", ">Records"], rows, whole=True))
            document.notes.append(f"The manifest's digest is {self.digest}.")
        if self.erasures:
            document.notes.append(f"Applied {counted(self.erasures, 'erasure')} to the archive.")
        for topic, count in self.removed.items():
            gone = f"{counted(count, 'record')} of {topic}"
            document.warnings.append(f"Retention took {gone} before this run.")
        for topic, count in self.unreadable.items():
            left = f"{counted(count, 'record')} of {topic}"
            document.warnings.append(f"Left out {left} that this release cannot read.")
        if self.unreadable:
            document.checks.append(Condition("archive", "incomplete", "records were left out"))
        return document


async def archive(
    log: Log, folder: Path, progress: Callable[[int], None] = lambda _: None
) -> Archived:
    """`log` is Kafka, or all the runs of a store."""
    if log.is_archive:
        raise UserError("--store names an archive already. To have another, copy its folder.")
    source = ArchiveSource(log.host, await log.identity())
    with locked(folder):
        manifest = _manifest_for(folder, source)
        with log.store.snapshot() if isinstance(log, StoreLog) else nullcontext():
            ends = {topic: await log.ends(topic) for topic in ARCHIVED}
            runs = log.store.runs() if isinstance(log, StoreLog) else []
        new = [x for x in await records_of(log, Topic.ERASURES) if x not in manifest.erasures]
        erased = Erased([*manifest.erasures, *new])
        if not await _continues(log, ends, ArchiveLog(folder, manifest), erased):
            raise _other_source(folder)
        amend(folder, manifest, new)
        done = Archived(str(folder), erasures=len(new))
        for topic in ARCHIVED:
            starts, spans = await log.starts(topic), manifest.spans.setdefault(topic, {})
            for partition, end in ends[topic].items():
                had = spans.get(partition, OffsetRange())
                first = min(max(had.end, starts.get(partition, 0)), end)
                copy = _Copy(folder, topic, partition, erased, done, progress)
                segments = await copy.write(_entries(log, topic, partition, first, end))
                manifest.files += segments
                spans[partition] = OffsetRange(first if first > had.end else had.start, end)
                if topic not in COMPACTED:
                    done.removed[topic] += first - had.end
                    done.unreadable[topic] += end - first - sum(s.records for s in segments)
        manifest.runs = [ArchivedRun(*run) for run in runs]
        done.digest = write_manifest(folder, manifest)
    done.removed, done.unreadable = +done.removed, +done.unreadable
    return done


@dataclass
class _Copy:
    folder: Path
    topic: Topic
    partition: int
    erased: Erased
    done: Archived
    progress: Callable[[int], None]

    async def write(self, batches: AsyncGenerator[list[Entry]]) -> list[Segment]:
        async with aclosing(batches):
            # Each file takes further batches from the same stream, until it is full.
            return [await self._write_file(entries, batches) async for entries in batches]

    async def _write_file(self, entries: list[Entry], more: AsyncGenerator[list[Entry]]) -> Segment:
        first = end = entries[0].offset
        name = f"{self.topic}/{self.partition:04}-{first:012}.avro"
        path, count = self.folder / name, 0
        make_private_folder(path.parent)
        with new_file(path) as file:
            writer = ContainerWriter(file, self.topic)
            while entries:
                for _, offset, record in entries:
                    writer.write(offset, self.erased.applied_to(record))
                end, count = entries[-1].offset + 1, count + len(entries)
                self.progress(self.done.added.total() + count)
                entries = await anext(more, []) if file.tell() < _FILE_BYTES else []
            writer.flush()
        self.done.files += 1
        self.done.added[self.topic] += count
        size = path.stat().st_size
        return Segment(name, self.topic, self.partition, first, end, count, size, sha256_of(path))


async def _entries(
    log: Log, topic: Topic, partition: int, first: int, end: int
) -> AsyncGenerator[list[Entry]]:
    if first < end:
        async with aclosing(log.read(topic, partitions=[partition], start={partition: first})) as r:
            async for entries in r:
                if kept := [entry for entry in entries if entry.offset < end]:
                    yield kept
                if len(kept) < len(entries):
                    return


def _manifest_for(folder: Path, source: ArchiveSource) -> Manifest:
    if is_archive(folder):
        manifest = verified_manifest(folder)
        if manifest.source != source:
            raise _other_source(folder)
        return manifest
    # A disk of its own has "lost+found", and a crash can leave the first manifest's draft.
    harmless = {folder / "lost+found", draft_of(folder / MANIFEST_NAME)}
    if set(folder.iterdir()) - harmless:
        raise UserError(f"{folder} holds other files. Name a new or empty folder.")
    if folder.stat().st_uid == os.getuid():
        folder.chmod(0o700)
    # Before any file, so that files without a manifest always mean damage.
    write_manifest(folder, manifest := Manifest(source=source))
    return manifest


async def _continues(
    log: Log, ends: dict[Topic, dict[int, int]], copied: ArchiveLog, erased: Erased
) -> bool:
    """Whether the log extends the archive. Re-created topics and copied stores keep their id."""
    for topic in ARCHIVED:
        if any(ends[topic].get(p, 0) < end for p, end in (await copied.ends(topic)).items()):
            return False
    starts = await log.starts(Topic.GRADES)
    for partition, end in (await copied.ends(Topic.GRADES)).items():
        place = Topic.GRADES, partition, end - 1
        if end > starts.get(partition, 0) and (ours := await copied.record_at(*place)):
            theirs = await log.record_at(*place)
            if erased.applied_to(ours) != erased.applied_to(theirs):
                return False
    return True


def _other_source(folder: Path) -> UserError:
    return UserError(
        f"{folder} is the archive of another store, or of other topics. Name a new folder."
    )
