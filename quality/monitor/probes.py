"""Asks Kafka what waits for the other roles. It works when no worker has them, too."""

from typing import NamedTuple

from aiokafka import TopicPartition

from ...schemas.times import now_ms
from ...schemas.topics import Topic
from ...streams.kafka.consumers import records_at
from ...streams.kafka.lag import INPUTS, Input, committed_offsets, held_offsets, logged_positions
from ...streams.kafka.log import KafkaLog
from ...streams.kafka.topics import admin_client
from .backlogs import Oldest


class Probe(NamedTuple):
    # The offsets that each partition of `dispositions` holds.
    decisions: dict[int, range]
    # By role and partition, the first offset that it has not finished, where there is one.
    waiting: dict[str, dict[int, int]]
    # Judges finish their requests out of order, so their backlog is told by age instead.
    oldest_request: Oldest | None
    # A role's offset in each partition where retention has removed what came next.
    overtaken: dict[Input, int]


async def probe(log: KafkaLog) -> Probe:
    prefix = f"{log.cluster.prefix}."
    partitions = {
        topic: [TopicPartition(log.cluster.name(topic), n) for n in range(log.layout[topic])]
        for topic in (*INPUTS.values(), Topic.DISPOSITIONS)
    }
    async with admin_client(log.cluster) as admin:
        # The ends first, so that what arrives meanwhile does not count as waiting.
        held = await held_offsets(log, [tp for some in partitions.values() for tp in some], None)
        assigned = [
            (role, tp) for role in INPUTS for tp in partitions[INPUTS[role]] if held[tp].stop
        ]
        done = dict(await committed_offsets(admin, prefix, {role for role, _ in assigned}))
    if any(place not in done for place in assigned):
        done = await logged_positions(log) | done
    waiting: dict[str, dict[int, int]] = {role: {} for role in INPUTS}
    for role, tp in assigned:
        if (first := max(held[tp].start, done.get((role, tp), 0))) in held[tp]:
            waiting[role][tp.partition] = first
    requests = waiting.pop("judges")
    decisions = {tp.partition: held[tp] for tp in partitions[Topic.DISPOSITIONS]}
    overtaken = {one: at for one in assigned if (at := done.get(one, 0)) < held[one[1]].start}
    return Probe(decisions, waiting, await _oldest(log, requests) if requests else None, overtaken)


async def _oldest(log: KafkaLog, firsts: dict[int, int]) -> Oldest:
    name = log.cluster.name(Topic.JUDGE_REQUESTS)
    heads = await records_at(log.cluster, {TopicPartition(name, n): at for n, at in firsts.items()})
    oldest = min(heads.values(), key=lambda record: record.timestamp)
    case_key = (oldest.key or b"")[:32].decode(errors="replace")
    return Oldest((now_ms() - oldest.timestamp) / 1000, case_key)
