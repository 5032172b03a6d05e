"""Kafka cannot change a record, so an erasure hides it. This finds what stays, and until when."""

from contextlib import suppress
from dataclasses import dataclass

from ...schemas import codec, times
from ...schemas.erasures import Erased
from ...schemas.errors import Unreadable
from ...schemas.jsontext import digest_bytes
from ...schemas.spans import Receipt, Span
from ...schemas.times import Timestamp
from ...schemas.topics import WITH_TEXT, Topic
from ...streams.kafka.assignments import position_of
from ...streams.kafka.cluster import partition_of
from ...streams.kafka.configs import TopicConfig, configs_of
from ...streams.kafka.lag import committed_offsets
from ...streams.kafka.log import KafkaLog
from ...streams.kafka.topics import BY_CASE, admin_client
from ...streams.log import case_partitions, records_of
from .finding import PersonalRecords, Subject

_FROM_CLIENTS = (Topic.OUTPUTS, Topic.OVERRIDES, Topic.FEEDBACK)


@dataclass
class KeptBytes:
    """The hidden records of one topic."""

    topic: str
    records: int
    # The topic's retention.ms. None if this login may not read it.
    retention_ms: int | None
    # None for never, or if that is not known.
    gone_by: Timestamp | None


async def add_inbound(log: KafkaLog, subject: Subject, found: PersonalRecords) -> None:
    """Add the spans and clients' messages, which include those that sampling left out."""
    erased = await log.erased()
    unclosed: set[str] = set()
    async for entries in log.read(Topic.SPANS):
        for _, _, record in entries:
            if isinstance(record, Receipt):
                unclosed.discard(record.trace_id)
            elif isinstance(record, Span):
                unclosed.add(record.trace_id)
                if record.key not in erased.traces and subject.is_named_in(record.step.encode()):
                    found.trace_ids.add(record.trace_id)
    found.not_taken_in += len(unclosed & found.trace_ids)
    async with admin_client(log.cluster) as admin:
        committed = await committed_offsets(admin, f"{log.cluster.prefix}.", ["intake"])
    taken_in = {(place.topic, place.partition): at for (_, place), at in committed.items()}
    async for batch in log.read_raw(Topic.OUTPUTS):
        for raw in batch:
            data = raw.value
            # An output with no id has its position for one.
            is_theirs = position_of(raw) in found.case_ids or found.has_payload(subject, data)
            is_theirs = is_theirs or raw.key.decode(errors="replace") in found.case_keys
            if is_theirs and digest_bytes(data) not in erased.payloads:
                found.payloads.add(digest_bytes(data))
            found.not_taken_in += is_theirs and raw.offset >= taken_in.get(
                (raw.topic, raw.partition), 0
            )


async def add_sent_feedback(log: KafkaLog, found: PersonalRecords) -> None:
    sent = {
        digest_bytes(raw.value)
        async for batch in log.read_raw(Topic.FEEDBACK)
        for raw in batch
        if raw.value and found.has_feedback(raw.value)
    }
    found.payloads |= sent - (await log.erased()).payloads


async def kept_bytes(log: KafkaLog, erased: Erased) -> list[KeptBytes]:
    kept = []
    for topic in (Topic.SPANS, *_FROM_CLIENTS, *WITH_TEXT):
        count, last_ms = await _covered(log, topic, erased)
        if count:
            config = (await configs_of(log.cluster, [topic]))[topic]
            kept.append(_kept(log.cluster.name(topic), count, last_ms, config))
    return kept


async def sink_names(log: KafkaLog) -> list[str]:
    """Of every sink that has ever read these topics."""
    lead = f"{log.cluster.prefix}.sinks."
    groups = (one.group for one in await records_of(log, Topic.POSITIONS, containing=lead))
    return sorted({one.removeprefix(lead).split(".")[0] for one in groups if one.startswith(lead)})


async def _covered(log: KafkaLog, topic: Topic, erased: Erased) -> tuple[int, int]:
    """How many of the topic's records are erased, and the latest one's timestamp."""
    partitions = None
    if topic in BY_CASE:
        spread = await case_partitions(log)
        partitions = {partition_of(turn, spread) for turn in erased.turns}
    count = last_ms = 0
    async for batch in log.read_raw(topic, partitions):
        for raw in batch:
            key = raw.key.decode(errors="replace")
            # The key settles it for most records, and is far cheaper than decoding.
            if topic in (Topic.SPANS, *BY_CASE):
                is_covered = key in erased.traces or erased.has_case(key)
            else:
                is_covered = _is_covered(topic, raw.value, erased)
            if is_covered:
                count, last_ms = count + 1, max(last_ms, raw.timestamp)
    return count, last_ms


def _is_covered(topic: Topic, data: bytes, erased: Erased) -> bool:
    if topic in _FROM_CLIENTS:
        return erased.has_payload(data)
    with suppress(Unreadable):
        record = codec.decode_from(topic, data)
        return erased.applied_to(record) != record
    return False


def _kept(name: str, count: int, last_ms: int, config: TopicConfig | None) -> KeptBytes:
    if config is None:
        return KeptBytes(name, count, None, None)
    settings = config.values
    retention_ms = int(settings["retention.ms"])
    # Kafka deletes whole segments, and one may take records for `segment.ms` more.
    gone_ms = last_ms + int(settings["segment.ms"]) + retention_ms
    is_deleted = retention_ms >= 0 and "delete" in settings["cleanup.policy"]
    is_in_sight = gone_ms < times.epoch_ms("9999-01-01T00:00:00.000Z")
    gone_by = times.from_epoch_ms(gone_ms) if is_deleted and is_in_sight else None
    return KeptBytes(name, count, retention_ms, gone_by)
