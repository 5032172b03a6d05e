"""Erases one person: finds their records, logs the erasure, and removes or hides the text.

Every step can be done again. A second run takes up what earlier erasures of the same person
cover, so it finishes the work of one that was killed.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from ...analytics.cache import empty_caches
from ...graders.loading import logged_masker
from ...graders.masking import Masker
from ...reporting.document import Condition, Document, TextTable
from ...reporting.wording import counted
from ...schemas import times
from ...schemas.erasures import ERASED, TURN_DIGITS, Erased, Erasure, subject_digest
from ...schemas.errors import UserError
from ...schemas.jsontext import digest
from ...schemas.requests import signature
from ...schemas.topics import Topic
from ...streams.archive.amending import amend
from ...streams.archive.folder import locked
from ...streams.archive.log import ArchiveLog
from ...streams.archive.manifest import verified_manifest
from ...streams.embedded.erasing import erase_in_store
from ...streams.embedded.log import StoreLog
from ...streams.kafka.log import KafkaLog
from ...streams.log import Log, records_of
from .finding import (
    PersonalRecords,
    Subject,
    add_dead_letters,
    add_feedback,
    count_untraced,
    find_cases,
)
from .on_kafka import KeptBytes, add_inbound, add_sent_feedback, kept_bytes, sink_names


@dataclass
class EraseResult:
    cases: int
    dead_letters: int
    dry_run: bool
    # Of users' feedback.
    comments: int = 0
    # Rationales and comments that stay and may be theirs, since no case says whose they are.
    untraced: int = 0
    # Whether retention has removed cases, which would have said so.
    has_expired: bool = False
    # Of an archive: the digest of its amended manifest.
    digest: str | None = None
    # Of Kafka.
    topics: list[KeptBytes] = field(default_factory=list)
    sinks: list[str] = field(default_factory=list)
    not_taken_in: int = 0

    @property
    def found(self) -> str:
        comments = f", {counted(self.comments, 'comment')}" if self.comments else ""
        letters = counted(self.dead_letters, "dead letter")
        return f"{counted(self.cases, 'case')}{comments} and {letters}"

    def as_document(self) -> Document:
        if self.dry_run:
            return Document("erase", f"Found {self.found}. Nothing is erased in a dry run.")
        document = Document("erase", f"Erased the text of {self.found}.")
        if self.digest:
            document.notes.append(f"The manifest's digest is now {self.digest}.")
        rows = [[one.topic, f"{one.records:,}", _leaving(one)] for one in self.topics]
        headers = ["Topic", ">Hidden records", "Their bytes leave by"]
        document.tables.append(TextTable("", headers, rows, whole=True))
        if self.sinks:
            names = ", ".join(self.sinks)
            document.warnings.append(f"These sinks may hold copies. Erase them there: {names}.")
        if kept := [one.topic for one in self.topics if not one.gone_by]:
            cure = (
                f"the text is hidden, but no retention removes it from {', '.join(kept)}. "
                'Run "vetoline retention", and give any topic that it keeps a "retention.ms"'
            )
            if any(one.retention_ms is None for one in self.topics):
                cure += ", and let this login describe their settings"
            document.checks.append(Condition("retention", "incomplete", cure))
        if self.untraced:
            cure = (
                "rationales and comments with no case in the log stay, and may be theirs: "
                f"{self.untraced:,}. Give --case a label's key or a feedback's ref"
            )
            if self.has_expired:
                document.checks.append(Condition("untraced", "incomplete", cure))
            else:
                document.warnings.append(f"Some {cure}.")
        if self.not_taken_in:
            cure = (
                f"{self.not_taken_in:,} of their outputs or traces are not cases yet. Run it again"
            )
            document.checks.append(Condition("intake", "incomplete", cure))
        return document


async def erase(
    log: Log,
    folder: Path,
    subject: Subject,
    by: str,
    reason: str,
    *,
    dry_run: bool,
    on_found: Callable[[EraseResult], None],
) -> EraseResult:
    """`log` has every run. `folder` holds this machine's caches."""
    if not (subject.name and by.strip() and reason.strip()):
        raise UserError(f"--{subject.kind}, --by and --reason must not be blank.")
    masker = logged_masker(await records_of(log, Topic.POLICIES))
    found = await find_cases(log, subject, masker)
    if isinstance(log, KafkaLog):
        await add_inbound(log, subject, found)
    await add_feedback(log, subject, found, masker)
    if isinstance(log, KafkaLog):
        await add_sent_feedback(log, found)
    await add_dead_letters(log, subject, found)
    done = EraseResult(len(found.case_keys), found.dead_letters, dry_run, found.comments)
    if subject.kind != "case" or not (found.case_keys or found.comments):
        done.untraced = await count_untraced(log, found)
        done.has_expired = any((await log.starts(Topic.DISPOSITIONS)).values())
    if dry_run:
        return done
    on_found(done)
    logged: list[Erasure] = await records_of(log, Topic.ERASURES)
    logged += log.manifest.erasures if isinstance(log, ArchiveLog) else []
    earlier = [x for x in logged if x.subject == subject_digest(x.at, subject.kind, subject.name)]
    erasure = _erasure(subject, found, by, reason, masker)
    new = [erasure] if Erased([erasure]) else []
    erased = Erased([*earlier, *new])
    if isinstance(log, ArchiveLog):
        with locked(log.folder):
            done.digest = amend(log.folder, verified_manifest(log.folder), new)
    elif isinstance(log, StoreLog) and erased:
        erase_in_store(log.store, erased, new)
        await empty_caches(folder)
    elif isinstance(log, KafkaLog) and erased:
        await log.append(Topic.ERASURES, new)
        await empty_caches(folder)
        done.topics, done.sinks = await kept_bytes(log, erased), await sink_names(log)
        done.not_taken_in = found.not_taken_in
    return done


def _erasure(
    subject: Subject, found: PersonalRecords, by: str, reason: str, masker: Masker
) -> Erasure:
    at = times.now()
    return Erasure(
        kind=subject.kind,
        subject=subject_digest(at, subject.kind, subject.name),
        by=signature(by, masker.value),
        reason=masker.text(subject.replaced_in(reason.strip(), ERASED)),
        cases=len(found.case_keys),
        turns=sorted({key[:TURN_DIGITS] for key in found.case_keys}),
        traces=sorted(map(digest, found.trace_ids)),
        payloads=sorted(found.payloads),
        refs=sorted(found.ref_digests),
        at=at,
    )


def _leaving(kept: KeptBytes) -> str:
    return kept.gone_by or ("not known" if kept.retention_ms is None else "never")
