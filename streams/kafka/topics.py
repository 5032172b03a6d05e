"""Creates the topics, and finds how many partitions they have."""

import asyncio
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager

from aiokafka import errors

from ...schemas.errors import UserError, did_you_mean
from ...schemas.topics import COMPACTED, Topic
from .admin import Admin
from .client import with_failover
from .cluster import MESSAGE_BYTES_MAX, Cluster
from .refusals import why_not_connected

DEFAULT_PARTITIONS = 8

# A case's records have the same partition number in all of these.
BY_CASE = (Topic.CASES, Topic.JUDGE_REQUESTS, Topic.GRADES, Topic.DISPOSITIONS, Topic.REVIEWS)

_SEVEN_DAYS_MS = 7 * 24 * 3600 * 1000
_TEN_MINUTES_MS = 600 * 1000
_SHORT_LIVED = (Topic.OUTPUTS, Topic.SPANS, Topic.FEEDBACK, Topic.JUDGE_REQUESTS)
_CONNECT_TIMEOUT_S = 10
_CREATE_TIMEOUT_S = 60

NEW_PREFIX_CURE = (
    "Kafka cannot take partitions away, so go on under a new --prefix with --partitions N; "
    "the old topics can still be read."
)

Layout = Mapping[Topic, int]


@asynccontextmanager
async def admin_client(cluster: Cluster) -> AsyncIterator[Admin]:
    admin = with_failover(Admin(**cluster.client_settings))
    try:
        try:
            await asyncio.wait_for(admin.start(), _CONNECT_TIMEOUT_S)
        except TimeoutError:
            raise cluster.unreachable() from None
        except (errors.KafkaError, OSError, ValueError):
            raise await why_not_connected(cluster) from None
        yield admin
    except (errors.KafkaError, TimeoutError) as error:
        if isinstance(error, TimeoutError) or error.retriable:
            raise cluster.unreachable() from None
        raise
    finally:
        await admin.close()


async def read_layout(cluster: Cluster) -> Layout:
    """The partition count of each of our topics that exists."""
    async with admin_client(cluster) as admin:
        layout = await _layout(admin, cluster)
    if not layout:
        raise UserError(
            f'{cluster.address} has no topics under the prefix "{cluster.prefix}". '
            'Check --prefix, or run "vetoline serve" or "vetoline send" to create them.'
        )
    return layout


async def ensure_topics(cluster: Cluster, partitions: int | None = None) -> Layout:
    """Create what is missing. `partitions` must be the count that the topics already have."""
    async with admin_client(cluster) as admin, asyncio.timeout(_CREATE_TIMEOUT_S):
        while len(layout := await _layout(admin, cluster)) < len(Topic):
            existing = (layout[topic] for topic in BY_CASE if topic in layout)
            count = next(existing, partitions or DEFAULT_PARTITIONS)
            absent = (topic for topic in Topic if topic not in layout)
            wanted = {
                t: count if t in (Topic.OUTPUTS, Topic.SPANS, *BY_CASE) else 1 for t in absent
            }
            await create_topics(admin, cluster, wanted)
            await asyncio.sleep(0.1)
    if len({layout[topic] for topic in BY_CASE}) > 1:
        counts = ", ".join(f"{cluster.name(topic)} has {layout[topic]}" for topic in BY_CASE)
        raise UserError(
            f"These topics must have equally many partitions, but {counts}. A case's records "
            f"would no longer meet. {NEW_PREFIX_CURE}"
        )
    if partitions not in (None, layout[Topic.GRADES]):
        raise UserError(
            f'The topics under "{cluster.prefix}" have {layout[Topic.GRADES]} partitions, not '
            f"{partitions}, and that cannot change. Leave out --partitions, or use a new --prefix."
        )
    return layout


def settings_of(topic: Topic) -> dict[str, str]:
    """The docs list these for those who create the topics themselves."""
    settings = {
        "max.message.bytes": str(MESSAGE_BYTES_MAX),
        "retention.ms": str(_SEVEN_DAYS_MS if topic in _SHORT_LIVED else -1),
        "cleanup.policy": "delete",
        # Windows and retention then go by the broker's clock, whatever a client's says.
        "message.timestamp.type": "LogAppendTime",
    }
    if topic in COMPACTED:
        # The segment being written is never compacted, and a starting worker reads it all.
        settings |= {"cleanup.policy": "compact", "segment.ms": str(_TEN_MINUTES_MS)}
    return settings


async def partitions_of(cluster: Cluster, topic_name: str) -> int:
    """How many partitions a topic of the user's own has."""
    if topic_name in map(cluster.name, Topic):
        raise UserError(f"--topic is for topics of your own, and {topic_name} is vetoline's.")
    async with admin_client(cluster) as admin:
        found = await partition_counts(admin)
    if topic_name not in found:
        raise UserError(
            f'{cluster.address} has no topic "{topic_name}" that this login may see.'
            + did_you_mean(topic_name, found)
        )
    return found[topic_name]


async def partition_counts(admin: Admin) -> dict[str, int]:
    # All topics, because asking for one by name can make the broker create it with its defaults.
    return {entry["topic"]: len(entry["partitions"]) for entry in await admin.describe_topics()}


async def _layout(admin: Admin, cluster: Cluster) -> Layout:
    found = await partition_counts(admin)
    return {topic: found[cluster.name(topic)] for topic in Topic if found.get(cluster.name(topic))}


async def create_topics(admin: Admin, cluster: Cluster, layout: Layout) -> None:
    await admin.create({cluster.name(t): (count, settings_of(t)) for t, count in layout.items()})
