"""Does to a topic at once what retention does in time."""

import asyncio

from aiokafka import TopicPartition
from aiokafka.admin import RecordsToDelete

from vetoline.schemas.topics import Topic
from vetoline.streams.kafka.topics import admin_client


def ends(topics, topic):
    return asyncio.run(topics.log.ends(Topic(topic)))


def expire(topics, topic, before=None):
    """Remove the records before these offsets; by default, all."""
    name, offsets = topics.cluster.name(Topic(topic)), before or ends(topics, topic)

    async def remove():
        wanted = {TopicPartition(name, n): RecordsToDelete(end) for n, end in offsets.items()}
        async with admin_client(topics.cluster) as admin:
            await admin.delete_records(wanted)

    asyncio.run(remove())
