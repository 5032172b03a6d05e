"""Where a sink's consumer group begins. It is settled once, and kept on `positions`."""

import asyncio
from collections.abc import Mapping

from aiokafka import AIOKafkaConsumer, TopicPartition, errors

from ...schemas import codec
from ...schemas.errors import UserError
from ...schemas.jsontext import digest_bytes
from ...schemas.positions import Position
from ...schemas.topics import Topic
from ..kafka.log import KafkaLog
from ..kafka.publisher import Message, Publisher
from ..log import records_of

# Another worker has joined the group meanwhile, and so has already given it its offsets.
_OVERTAKEN = (errors.CommitFailedError, errors.UnknownMemberIdError, errors.IllegalGenerationError)


async def settle_start(
    log: KafkaLog, publisher: Publisher, group: str, topic: Topic, *, history: bool
) -> None:
    """Give the group offsets where it has none: it is new, or Kafka has let them expire."""
    name, marker = log.cluster.name(topic), f"{group}/start"
    partitions = [TopicPartition(name, number) for number in range(log.layout[topic])]
    consumer = AIOKafkaConsumer(
        **log.cluster.client_settings, group_id=group, enable_auto_commit=False
    )
    try:
        await consumer.start()
        consumer.assign(partitions)
        unset = [tp for tp in partitions if await consumer.committed(tp) is None]
        if not unset:
            return
        if not (offsets := await _logged(log, marker)):
            ends = await log.ends(topic)
            starts = [
                Position(group=marker, topic=name, partition=number, offset=0 if history else end)
                for number, end in ends.items()
            ]
            # Keyed by all that they say, so that compaction lets no later one replace them.
            messages = [Message(digest_bytes(data), data) for data in map(codec.encode, starts)]
            await publisher.send(Topic.POSITIONS, messages)
            # Of two workers that start together, both go by the one that wrote first.
            offsets = await _logged(log, marker)
        # Where it has read since, the worker goes on from there, as it does for every group.
        advanced = await _logged(log, group)
        if unread := [tp for tp in unset if tp.partition not in advanced]:
            await consumer.commit({tp: offsets.get(tp.partition, 0) for tp in unread})
    except _OVERTAKEN:
        pass
    except errors.GroupAuthorizationFailedError:
        raise UserError(f"Kafka does not let this login use {group}. Grant that right.") from None
    except errors.KafkaError:
        raise log.cluster.unreachable() from None
    finally:
        await asyncio.wait([asyncio.ensure_future(consumer.stop())])


async def _logged(log: KafkaLog, group: str) -> Mapping[int, int]:
    """The first offset that was logged for each partition."""
    offsets: dict[int, int] = {}
    for position in await records_of(log, Topic.POSITIONS, containing=group):
        if position.group == group:
            offsets.setdefault(position.partition, position.offset)
    return offsets
