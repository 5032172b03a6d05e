"""Sets how long Kafka keeps cases, or prunes a store. What governs the present is never removed."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from ..analytics.cache import empty_caches
from ..reporting.document import Document, TextTable
from ..reporting.wording import counted
from ..schemas import times
from ..schemas.errors import UserError
from ..schemas.times import Timestamp
from ..schemas.topics import KEPT_FOR_GOOD, Topic
from ..streams.embedded.log import StoreLog
from ..streams.embedded.pruning import old_records, prune
from ..streams.kafka.configs import FOREVER, configs_of, set_configs
from ..streams.kafka.log import KafkaLog
from ..streams.kafka.topics import settings_of
from ..streams.log import Log

_UNITS_MS = {"d": 86_400_000, "h": 3_600_000, "m": 60_000, "s": 1000, "ms": 1}
# Kafka deletes whole segments, so a record stays up to a tenth longer than asked.
_SEGMENTS = 10
_SEGMENT_MS_MAX = 7 * _UNITS_MS["d"]


@dataclass
class TopicRetention:
    topic: str
    # Its records that are older than it is to keep them.
    expired: int
    # On Kafka, `retention.ms` before and after.
    was_ms: int | None = None
    retention_ms: int | None = None


@dataclass
class Retention:
    """The result of `retention`."""

    # What is older goes now. It is None if everything is kept.
    before: Timestamp | None
    dry_run: bool
    topics: list[TopicRetention]
    # Of a store.
    runs: list[int] | None = None

    @property
    def expired(self) -> str:
        counts = {one.topic: one.expired for one in self.topics}
        if not any(counts.values()):
            return "No record is old enough to go now"
        runs = f" of {counted(len(self.runs), 'run')}" if self.runs else ""
        cases = counted(counts.get(Topic.CASES, 0), "case")
        return f"{counted(sum(counts.values()), 'record')} will go, with {cases}{runs}"

    def as_document(self) -> Document:
        if self.runs is None:
            done, headers = "Set the retention of every topic.", ["Topic", ">Was", ">Keeps"]
            rows = [
                [one.topic, _span(one.was_ms), _span(one.retention_ms), f"{one.expired:,}"]
                for one in self.topics
            ]
            note = "The broker removes expired records at its next check, by default in 5 minutes."
            note += " Labels stay, with rationales that then only erase --case KEY can find."
        else:
            done, headers = f"The store keeps no run that ended before {self.before}.", ["Topic"]
            rows = [[one.topic, f"{one.expired:,}"] for one in self.topics]
            note = "Its policies, freezes, labels, standing overrides and erasures stay."
            note += " Reasons, rationales and comments go with their cases."
        headline = f"{self.expired}. Nothing changes in a dry run." if self.dry_run else done
        table = TextTable("", [*headers, ">Expired"], rows, whole=True)
        notes = [note] if any(one.expired for one in self.topics) else []
        return Document("retention", headline, tables=[table], notes=notes)


async def set_retention(
    log: Log, folder: Path, keep_ms: int, *, dry_run: bool, on_plan: Callable[[Retention], None]
) -> Retention:
    """`log` has every run. `folder` holds this machine's caches. `keep_ms` may be `FOREVER`."""
    if isinstance(log, KafkaLog):
        return await _on_kafka(log, keep_ms, dry_run, on_plan)
    if not isinstance(log, StoreLog):
        raise UserError("An archive is kept whole. To be rid of it, delete its folder.")
    if (before := _cutoff(keep_ms)) is None:
        raise UserError("A store keeps everything until it is pruned. Give a span such as 30d.")
    old, counts = old_records(log.store, before), Counter[str]()
    for (_, topic), offsets in old.items():
        counts[topic] += len(offsets)
    runs = sorted({run for run, _ in old} - {0})
    plan = Retention(before, dry_run, [TopicRetention(*one) for one in counts.items()], runs)
    if not dry_run:
        on_plan(plan)
        # Even with nothing to remove, so that it finishes the work of one that was killed.
        prune(log.store, old)
        await empty_caches(folder)
    return plan


async def _on_kafka(
    log: KafkaLog, keep_ms: int, dry_run: bool, on_plan: Callable[[Retention], None]
) -> Retention:
    configs, held = await configs_of(log.cluster, log.layout), await log.extents(log.layout)
    plan, changes = Retention(_cutoff(keep_ms), dry_run, []), {}
    for topic, config in configs.items():
        if config is None:
            raise UserError(
                f"Kafka does not show this login the settings of {log.cluster.name(topic)}. "
                "Grant DescribeConfigs and AlterConfigs on the topics."
            )
        was_ms = int(config.values["retention.ms"])
        retention_ms, expired = _retention_ms(topic, keep_ms, was_ms), 0
        changes[topic] = config.own | _settings(topic, retention_ms)
        if before := _cutoff(retention_ms):
            kept = await log.offsets_at(topic, before) if any(held[topic].values()) else {}
            expired = sum(len(range(held[topic][n].start, offset)) for n, offset in kept.items())
        plan.topics.append(TopicRetention(topic, expired, was_ms, retention_ms))
    if not dry_run:
        on_plan(plan)
        await set_configs(log.cluster, changes)
    return plan


def _retention_ms(topic: Topic, keep_ms: int, was_ms: int) -> int:
    if topic in KEPT_FOR_GOOD:
        return FOREVER
    default_ms = int(settings_of(topic)["retention.ms"])
    # A topic that only feeds others keeps its seven days, or more if someone gave it more.
    own_ms = FOREVER if FOREVER in (default_ms, was_ms) else max(default_ms, was_ms)
    return min({keep_ms, own_ms} - {FOREVER}, default=FOREVER)


def _settings(topic: Topic, retention_ms: int) -> dict[str, str]:
    """A limit on bytes would take records early, and a client's clock would age them wrongly."""
    settings = {
        "retention.ms": str(retention_ms),
        "retention.bytes": str(FOREVER),
        **{key: settings_of(topic)[key] for key in ("cleanup.policy", "message.timestamp.type")},
    }
    if retention_ms != FOREVER:
        settings["segment.ms"] = str(min(retention_ms // _SEGMENTS, _SEGMENT_MS_MAX))
    return settings


def _cutoff(keep_ms: int) -> Timestamp | None:
    if keep_ms == FOREVER:
        return None
    return times.from_epoch_ms(max(0, times.now_ms() - keep_ms))


def _span(ms: int | None) -> str:
    if ms is None or ms == FOREVER:
        return "for good"
    return next(f"{ms // size}{unit}" for unit, size in _UNITS_MS.items() if ms % size == 0)
