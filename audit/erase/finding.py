"""Finds the cases, traces and raw messages of the person who is to be erased."""

import re
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property

from ...graders.masking import Masker
from ...schemas.cases import payload_of
from ...schemas.erasures import ERASED, TURN_DIGITS, Erased, SubjectKind, has_text, is_erased
from ...schemas.feedback import reference, refs_of
from ...schemas.jsontext import as_text, digest, digest_bytes, loads
from ...schemas.records import Case, Decision, Review
from ...schemas.topics import Topic
from ...streams.log import Log, masking_key, records_of

# The names under which a raw message may give each kind of id.
_FIELDS: dict[SubjectKind, bytes] = {
    "user": b"user",
    "conversation": b"conversation|session|thread",
    "case": b"id",
}
_COULD_BE_ANYTHING = re.compile(r"\d{1,7}|[^\W\d_]{1,12}")
_REF = re.compile(rb'"ref"\s*:\s*("(?:[^"\\]|\\.)*"|\d+)')
_KEY = re.compile("[0-9a-f]{32}")
_BINARY = re.compile(rb"[\x00-\x08]")


@dataclass(frozen=True)
class Subject:
    kind: SubjectKind
    name: str

    def names_in(self, record: Case | Decision | Review) -> list[str | None]:
        if self.kind == "user":
            return [as_text(record.source["user_id"])] if "user_id" in record.source else []
        if self.kind == "conversation":
            return [record.conversation_id]
        return [record.id if isinstance(record, Case) else record.case_id, record.case_key]

    def is_named_in(self, payload: bytes) -> bool:
        """A payload may be broken or in any format, so it is searched as bytes."""
        name = self.name.encode()
        if name not in payload:
            return False
        # In Avro and Protobuf, the length before a text can look like a letter.
        is_whole_anyway = _BINARY.search(payload) and not _COULD_BE_ANYTHING.fullmatch(self.name)
        return bool(is_whole_anyway or self._pattern.search(payload))

    def replaced_in(self, text: str, by: str) -> str:
        return re.sub(rf"(?<!\w){re.escape(self.name)}(?!\w)", by, text)

    @cached_property
    def _pattern(self) -> re.Pattern[bytes]:
        """Matches the whole name. A short word or number matches only after its field's name."""
        start = rb"(?<![\w@.-])"
        if _COULD_BE_ANYTHING.fullmatch(self.name):
            start = rb"(?i:(?:%s)(?:[._-]?id)?(?:\W*value\W+\w+value)?)\W+" % _FIELDS[self.kind]
        return re.compile(start + re.escape(self.name.encode()) + rb"(?![\w@-]|\.\w)")


@dataclass
class PersonalRecords:
    """The person's records that no earlier erasure has emptied."""

    case_keys: set[str] = field(default_factory=set)
    case_ids: set[str] = field(default_factory=set)
    trace_ids: set[str] = field(default_factory=set)
    # The digests of dead letters' payloads, and on Kafka of clients' messages.
    payloads: set[str] = field(default_factory=set)
    # The ids by which feedback can name their cases: as clients send them, and masked and digested.
    refs: set[str] = field(default_factory=set)
    ref_digests: set[str] = field(default_factory=set)
    comments: int = 0
    dead_letters: int = 0
    # On Kafka: outputs and traces that are not cases yet, and so have no key to be erased by.
    not_taken_in: int = 0

    def has_payload(self, subject: Subject, payload: bytes) -> bool:
        """A span may name only its trace, and leave the person to another span."""
        return (
            subject.is_named_in(payload)
            or any(Subject("case", trace_id).is_named_in(payload) for trace_id in self.trace_ids)
            or self.has_feedback(payload)
        )

    def has_feedback(self, payload: bytes) -> bool:
        """Whether a raw message is feedback on their cases. Only its `ref` need be readable."""
        with suppress(ValueError):
            if found := _REF.search(payload):
                return reference(loads(found[1])) in self.refs
        return False


async def find_cases(log: Log, subject: Subject, masker: Masker) -> PersonalRecords:
    """Decisions and reviews are searched too, since retention may have removed their cases."""
    found, masked = PersonalRecords(), masker.keyed(await masking_key(log)).text(subject.name)
    later = (Topic.DISPOSITIONS, Topic.REVIEWS)
    searches = [(topic, subject.name) for topic in (Topic.CASES, *later)]
    # A marker with no HMAC is everyone's.
    if masked != masker.text(subject.name):
        searches += [(topic, masked) for topic in later]
    for topic, name in searches:
        # JSON and Avro escape these characters differently.
        plain = max(re.split(r'["\\\x00-\x1f]', name), key=len)
        async for entries in log.read(topic, containing=plain):
            for _, _, record in entries:
                if name in subject.names_in(record) and not is_erased(record):
                    found.case_keys.add(record.case_key)
                    found.refs.add(record.id if isinstance(record, Case) else record.case_id)
                    if isinstance(record, Case):
                        found.case_ids.add(record.id)
                    if trace_id := record.source.get("trace_id"):
                        found.trace_ids.add(as_text(trace_id))
    if subject.kind == "case" and _KEY.fullmatch(subject.name) and not found.case_keys:
        # A label or an override can outlast its case, and names it by its key alone.
        for topic in (Topic.LABELS, Topic.GRADES):
            left = await records_of(log, topic, subject.name)
            found.case_keys |= {x.case_key for x in left if has_text(x)} & {subject.name}
    return found


async def count_untraced(log: Log, found: PersonalRecords) -> int:
    """Count the rationales and comments that could be anyone's, since their case is not logged."""
    turns, refs = Counter[str](), Counter[str]()
    async for entries in log.read(Topic.LABELS):
        turns.update(x.case_key[:TURN_DIGITS] for _, _, x in entries if has_text(x))
    async for entries in log.read(Topic.MASKED_FEEDBACK):
        others = (x for _, _, x in entries if digest(x.ref) not in found.ref_digests)
        refs.update(x.ref for x in others if has_text(x))
    for key in found.case_keys:
        del turns[key[:TURN_DIGITS]]
    async for entries in log.read(Topic.DISPOSITIONS, partitions=None if turns or refs else ()):
        for _, _, decision in entries:
            del turns[decision.case_key[:TURN_DIGITS]]
            for ref in refs_of(decision):
                del refs[ref]
    return turns.total() + refs.total()


async def add_feedback(log: Log, subject: Subject, found: PersonalRecords, masker: Masker) -> None:
    """Feedback whose case was not sampled is reached by its `ref` alone, as a case's id."""
    ids = found.refs | found.case_keys | found.trace_ids
    ids |= {subject.name} if subject.kind == "case" else set()
    mask, erased = masker.keyed(await masking_key(log)).text, Erased()
    erased.refs = {digest(reference(mask(one))) for one in ids}
    async for entries in log.read(Topic.MASKED_FEEDBACK):
        found.comments += sum(erased.applied_to(given) != given for _, _, given in entries)
    found.refs = set(map(reference, ids))
    if found.case_keys or found.trace_ids or found.comments:
        found.ref_digests = erased.refs


async def add_dead_letters(log: Log, subject: Subject, found: PersonalRecords) -> None:
    async for entries in log.read(Topic.DEAD_LETTERS):
        for _, _, letter in entries:
            if letter.payload != ERASED and found.has_payload(subject, payload_of(letter)):
                found.payloads.add(digest_bytes(payload_of(letter)))
                found.dead_letters += 1
