"""How many records each role has yet to finish, as the broker knows it. No worker need be up."""

import asyncio
import time
from collections import Counter
from collections.abc import Collection
from contextlib import suppress
from typing import Protocol

from aiokafka import TopicPartition, errors
from aiokafka.admin import AIOKafkaAdminClient

from ...readers.traces.steps import is_call
from ...schemas.errors import UserError
from ...schemas.spans import Receipt, Span
from ...schemas.times import Timestamp, epoch_ms
from ...schemas.topics import Topic
from ..log import Log, records_of, role_positions
from .clock import LOG_APPEND_TIME
from .cluster import Cluster
from .consumers import consumer_of, records_at
from .topics import Layout, admin_client

# A role, and a partition that it reads.
Input = tuple[str, TopicPartition]

INPUTS = {
    "intake": Topic.OUTPUTS,
    "assembler": Topic.SPANS,
    "checks": Topic.CASES,
    "judges": Topic.JUDGE_REQUESTS,
    "resolver": Topic.GRADES,
}
_COMMIT_WAIT_S = 5


class ClusterLog(Log, Protocol):
    """The part of `KafkaLog` that is needed here. That class imports this module."""

    cluster: Cluster
    layout: Layout


async def lag_by_role(log: ClusterLog) -> dict[str, int]:
    return await _lag(log, INPUTS, None, 0)


async def outputs_not_taken_in(log: ClusterLog, until: Timestamp | None) -> int:
    """How many outputs and traces are not cases yet. It waits a moment for commits."""
    outputs = sum((await _lag(log, ["intake"], until, _COMMIT_WAIT_S)).values())
    return outputs + await _open_traces(log, until)


async def _open_traces(log: ClusterLog, until: Timestamp | None) -> int:
    """Those with a model call or a tool call that came before `until`, and no receipt since."""
    if not any((await log.ends(Topic.SPANS)).values()):
        return 0
    (start,) = await role_positions(log, "assembler")
    start |= await commits_of(log, "assembler")
    last_spans: dict[str, int] = {}
    async for entries in log.read(Topic.SPANS, start=start):
        for _, offset, record in entries:
            if isinstance(record, Span):
                if is_call(record) and (until is None or record.received_at < until):
                    last_spans[record.trace_id] = offset
            elif (
                isinstance(record, Receipt)
                and last_spans.get(record.trace_id, offset) < record.end_offset
            ):
                del last_spans[record.trace_id]
    return len(last_spans)


async def _lag(
    log: ClusterLog, roles: Collection[str], until: Timestamp | None, wait_s: float
) -> dict[str, int]:
    prefix = f"{log.cluster.prefix}."
    positions = await logged_positions(log)
    async with admin_client(log.cluster) as admin:
        attached = await attached_roles(admin, prefix)
        inputs = {
            (role, TopicPartition(log.cluster.name(INPUTS[role]), partition))
            for role in roles
            for partition in range(log.layout.get(INPUTS[role], 0))
        }
        inputs.update(await committed_offsets(admin, prefix, attached))
        held = await held_offsets(log, {partition for _, partition in inputs}, until)
        deadline = time.monotonic() + wait_s
        while True:
            done = positions | await committed_offsets(admin, prefix, [*roles, *attached])
            lag = Counter(dict.fromkeys([*roles, *attached], 0))
            for role, partition in inputs:
                start = max(held[partition].start, done.get((role, partition), 0))
                lag[role] += max(0, held[partition].stop - start)
            if not lag.total() or time.monotonic() >= deadline:
                return dict(lag)
            await asyncio.sleep(0.2)


async def logged_positions(log: ClusterLog) -> dict[Input, int]:
    """How far each role has read. They outlive the offsets of an idle group."""
    prefix = f"{log.cluster.prefix}."
    return {
        (one.group.removeprefix(prefix), TopicPartition(one.topic, one.partition)): one.offset
        for one in await records_of(log, Topic.POSITIONS)
    }


async def commits_of(log: ClusterLog, role: str) -> dict[int, int]:
    """By partition, for a role that reads one topic."""
    async with admin_client(log.cluster) as admin:
        committed = await committed_offsets(admin, f"{log.cluster.prefix}.", [role])
    return {partition.partition: offset for (_, partition), offset in committed.items()}


async def attached_roles(admin: AIOKafkaAdminClient, prefix: str) -> list[str]:
    """Those that read a user's topic, each named `intake.TOPIC`."""
    groups = (name for name, *_ in await admin.list_consumer_groups())
    return [name.removeprefix(prefix) for name in groups if name.startswith(f"{prefix}intake.")]


async def committed_offsets(
    admin: AIOKafkaAdminClient, prefix: str, roles: Collection[str]
) -> dict[Input, int]:
    try:
        return {
            (role, partition): committed.offset
            for role in roles
            for partition, committed in (
                await admin.list_consumer_group_offsets(prefix + role)
            ).items()
        }
    except errors.GroupAuthorizationFailedError:
        raise UserError(
            f'Kafka does not let this login describe the groups "{prefix}*". Grant that right.'
        ) from None
    except (errors.GroupCoordinatorNotAvailableError, errors.GroupLoadInProgressError):
        # A new broker has no groups yet. All that the positions do not cover is then waiting.
        return {}


async def held_offsets(
    log: ClusterLog, partitions: Collection[TopicPartition], until: Timestamp | None
) -> dict[TopicPartition, range]:
    """Each partition's range of offsets, up to the first record that the broker stamped after
    `until`. A producer's stamp may be wrong, so it ends no range."""
    if not partitions:
        return {}
    # Committed outputs may wait behind an open transaction, so the ends are not those of a reader.
    async with consumer_of(log.cluster, isolation_level="read_uncommitted") as consumer:
        starts = await consumer.beginning_offsets(list(partitions))
        ends = await consumer.end_offsets(list(partitions))
        times = dict.fromkeys(partitions, max(0, epoch_ms(until))) if until else {}
        later = await consumer.offsets_for_times(times) if times else {}
    if firsts := {partition: first.offset for partition, first in later.items() if first}:
        with suppress(TimeoutError):
            records = await records_at(log.cluster, firsts)
            ends |= {p: firsts[p] for p in firsts if records[p].timestamp_type == LOG_APPEND_TIME}
    return {partition: range(starts[partition], ends[partition]) for partition in partitions}
