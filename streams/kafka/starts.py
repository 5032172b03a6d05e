"""Sets the start offsets of a group that may skip history: a sink's, or one on a user's topic.

They are chosen once and kept on `positions`, so that nothing written since is ever skipped.
"""

from collections.abc import Mapping, Sequence

from aiokafka import TopicPartition, errors

from ...schemas import codec
from ...schemas.errors import UserError
from ...schemas.jsontext import digest_bytes
from ...schemas.positions import Position
from ...schemas.topics import Topic
from ..log import records_of
from .consumers import consumer_of
from .log import KafkaLog
from .publisher import ProducerRecord, Publisher

# Another worker has joined the group meanwhile, and so has already given it its offsets.
_OVERTAKEN = (errors.CommitFailedError, errors.UnknownMemberIdError, errors.IllegalGenerationError)
_DENIED = (errors.GroupAuthorizationFailedError, errors.TopicAuthorizationFailedError)


async def set_start_offsets(
    log: KafkaLog, publisher: Publisher, group: str, name: str, partitions: int, *, history: bool
) -> int:
    """Give the group offsets where it has none: it is new, or Kafka has let them expire.

    Returns how many records a new group leaves out.
    """
    every = [TopicPartition(name, number) for number in range(partitions)]
    marker, left_out = f"{group}/start", 0
    try:
        async with consumer_of(log.cluster, group_id=group) as consumer:
            consumer.assign(every)
            unset = [tp for tp in every if await consumer.committed(tp) is None]
            if not unset:
                return 0
            if not (offsets := await _logged(log, marker)):
                firsts = await consumer.beginning_offsets(every)
                starts = firsts if history else await consumer.end_offsets(every)
                left_out = sum(starts.values()) - sum(firsts.values())
                await publisher.send(Topic.POSITIONS, _markers(marker, starts))
                # Of two workers that start together, both go by the one that wrote first.
                offsets = await _logged(log, marker)
            # Where it has read since, the worker goes on from there, as it does for every group.
            advanced = await _logged(log, group)
            if unread := [tp for tp in unset if tp.partition not in advanced]:
                await consumer.commit({tp: offsets.get(tp.partition, 0) for tp in unread})
    except _OVERTAKEN:
        pass
    except _DENIED:
        raise UserError(
            f"Kafka does not let this login read {name} as the group {group}. Grant Read on both."
        ) from None
    except errors.KafkaError:
        raise log.cluster.unreachable() from None
    return left_out


def _markers(marker: str, starts: Mapping[TopicPartition, int]) -> Sequence[ProducerRecord]:
    """The starts as records, keyed by their content so that compaction never replaces one."""
    positions = (
        Position(group=marker, topic=tp.topic, partition=tp.partition, offset=offset)
        for tp, offset in starts.items()
    )
    return [ProducerRecord(digest_bytes(data), data) for data in map(codec.encode, positions)]


async def _logged(log: KafkaLog, group: str) -> Mapping[int, int]:
    """The first offset that was logged for each partition."""
    offsets: dict[int, int] = {}
    for position in await records_of(log, Topic.POSITIONS, containing=group):
        if position.group == group:
            offsets.setdefault(position.partition, position.offset)
    return offsets
