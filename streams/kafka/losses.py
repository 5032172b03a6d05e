"""Finds the records that retention removed before their role had read them.

A loss shows as a group's offset that lies before its partition's first record. That sign goes
with the group's next commit, so a worker logs the loss as an alert before it reads on.
"""

import logging
from collections.abc import Mapping, Sequence
from functools import partial

from aiokafka import TopicPartition
from aiokafka.errors import KafkaError

from ...schemas import times
from ...schemas.alerts import LOST, Alert, LostRecords
from ...schemas.jsontext import digest
from ...schemas.topics import Topic
from ..log import records_of
from .assignments import RecordBatch
from .cluster import once_reachable
from .lag import (
    INPUTS,
    ClusterLog,
    Input,
    attached_roles,
    committed_offsets,
    held_offsets,
    logged_positions,
)
from .publisher import Publisher
from .topics import admin_client

logger = logging.getLogger(__name__)

# Not the judges' requests, whose cases time out and so count as incomplete.
_WATCHED = [(role, topic) for role, topic in INPUTS.items() if role != "judges"]
_WATCHED += [("intake", Topic.OVERRIDES)]


async def unlogged_losses(log: ClusterLog) -> list[Alert]:
    """Of all the roles, as one alert or none."""
    prefix = f"{log.cluster.prefix}."
    inputs = [
        (role, TopicPartition(log.cluster.name(topic), number))
        for role, topic in _WATCHED
        for number in range(log.layout.get(topic, 0))
    ]
    async with admin_client(log.cluster) as admin:
        inputs += await committed_offsets(admin, prefix, await attached_roles(admin, prefix))
    return await _unlogged(log, dict.fromkeys(inputs, 0))


async def log_losses(log: ClusterLog, publisher: Publisher, read_to: Mapping[Input, int]) -> None:
    """Of these inputs, each of which is known to have been read at least so far."""
    watched = {(role, log.cluster.name(topic)) for role, topic in _WATCHED}
    own = {
        (role, partition): offset
        for (role, partition), offset in read_to.items()
        if role.startswith("intake.") or (role, partition.topic) in watched
    }
    for alert in await once_reachable(partial(_unlogged, log, own)) if own else ():
        await publisher.publish(Topic.ALERTS, [alert])
        logger.warning("%s", alert.message)


async def _unlogged(log: ClusterLog, read_to: Mapping[Input, int]) -> list[Alert]:
    prefix = f"{log.cluster.prefix}."
    try:
        # The starts first, or a record that was read and then removed could pass for lost.
        held = await held_offsets(log, {partition for _, partition in read_to}, None)
        if all(offset >= held[partition].start for (_, partition), offset in read_to.items()):
            return []
        async with admin_client(log.cluster) as admin:
            committed = await committed_offsets(admin, prefix, {role for role, _ in read_to})
    except (KafkaError, TimeoutError):
        raise log.cluster.unreachable() from None
    known = [*read_to.items(), *committed.items(), *(await logged_positions(log)).items()]
    for alert in await records_of(log, Topic.ALERTS, containing=LOST):
        known += (((x.role, TopicPartition(x.topic, x.partition)), x.stop) for x in alert.lost)
    # The highest of each.
    done = dict(sorted(known, key=lambda pair: pair[1]))
    lost = [
        LostRecords(role, *partition, done[role, partition], held[partition].start)
        for role, partition in sorted(read_to)
        if done[role, partition] < held[partition].start
    ]
    return [_alert(lost)] if lost else []


def gaps_in(role: str, batches: Sequence[RecordBatch]) -> dict[Input, int]:
    """For each batch that began later than it should have, where that was."""
    return {
        (role, TopicPartition(one.assignment.topic_name, one.assignment.partition)): offset
        for one in batches
        if (offset := one.missed_from) is not None
    }


def _alert(lost: list[LostRecords]) -> Alert:
    count = sum(one.stop - one.start for one in lost)
    topics = ", ".join(dict.fromkeys(one.topic for one in lost))
    return Alert(
        id=digest([[x.role, x.topic, x.partition, x.start, x.stop] for x in lost]),
        state="begin",
        kind=LOST,
        subject=topics,
        message=f"Retention removed {count:,} unread record{'s' * (count > 1)} from {topics}.",
        freezes=True,
        lost=lost,
        at=times.now(),
    )
