"""Finds a topic of the user's own."""

from ...schemas.errors import UserError, did_you_mean
from ...schemas.topics import Topic
from .cluster import Cluster
from .topics import admin_client


async def partitions_of(cluster: Cluster, topic_name: str) -> int:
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
    return len(found[topic_name])
