"""Decides where the reading of a user's own topic begins."""

import logging

from aiokafka import AIOKafkaConsumer, TopicPartition, errors

from ...schemas.errors import UserError, did_you_mean
from ...schemas.topics import Topic
from .cluster import Cluster
from .topics import admin_client

log = logging.getLogger(__name__)


async def attach(cluster: Cluster, topic_name: str, group: str, from_start: bool) -> None:
    """Commit the start of a group that is new, so that a restart skips nothing written since.

    By default that is the topic's end: its history could cost days of judge calls at once.
    """
    partitions = await _partitions(cluster, topic_name)
    consumer = AIOKafkaConsumer(
        **cluster.client_settings,
        group_id=group,
        enable_auto_commit=False,
        auto_offset_reset="earliest",
    )

    async def is_attached() -> bool:
        return any([await consumer.committed(tp) is not None for tp in partitions])

    try:
        await consumer.start()
        consumer.assign(partitions)
        if await is_attached():
            return
        firsts = await consumer.beginning_offsets(partitions)
        ends = await consumer.end_offsets(partitions)
        try:
            await consumer.commit(firsts if from_start else ends)
        except errors.CommitFailedError:
            if await is_attached():  # By another worker, just now.
                return
            raise
    except errors.KafkaError as error:
        raise UserError(
            f"{topic_name} cannot be read as the group {group} ({type(error).__name__}). "
            "Check this login's rights to both."
        ) from None
    finally:
        await consumer.stop()
    held = sum(ends.values()) - sum(firsts.values())
    fate = "are graded too" if from_start else "are left out, as --from-start was not given"
    log.info("Attached %s. The %d records that it already holds %s.", topic_name, held, fate)


async def _partitions(cluster: Cluster, topic_name: str) -> list[TopicPartition]:
    if topic_name in map(cluster.name, Topic):
        raise UserError(f"--topic is for topics of your own, and {topic_name} is vetoline's.")
    async with admin_client(cluster) as admin:
        # All topics, because asking for one by name can make the broker create it.
        found = {entry["topic"]: entry["partitions"] for entry in await admin.describe_topics()}
    if topic_name not in found:
        raise UserError(
            f'{cluster.address} has no topic "{topic_name}" that this login may see.'
            + did_you_mean(topic_name, found)
        )
    return [TopicPartition(topic_name, one["partition"]) for one in found[topic_name]]
