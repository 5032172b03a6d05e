"""What Kafka forgets: an idle group's offsets, and how many partitions the topics began with."""

import logging
from collections.abc import Iterable
from functools import partial

from ...schemas.errors import UserError
from ...schemas.positions import Position
from ...schemas.topics import Topic
from ..log import records_of
from .assignments import Assignment, Commit
from .cluster import once_reachable
from .log import KafkaLog
from .publisher import Publisher
from .topics import NEW_PREFIX_CURE

log = logging.getLogger(__name__)


class Positions:
    def __init__(self, kafka_log: KafkaLog, publisher: Publisher) -> None:
        self._log = kafka_log
        self._publisher = publisher
        self._partitions = kafka_log.layout[Topic.GRADES]
        self._written: dict[str, Position] = {}

    async def require_same_partitions(self) -> None:
        """Refuse topics whose partition count has changed, and log the count."""
        prefix = self._log.cluster.prefix
        counts = {one.partitions for one in await self._read()} - {None}
        if others := counts - {self._partitions}:
            raise UserError(
                f'The topics under "{prefix}" had {others.pop()} partitions and now have '
                f"{self._partitions}, so a case's records would no longer meet. {NEW_PREFIX_CURE}"
            )
        # At every start, since this write also gives the worker the broker's time.
        grades, count = self._log.cluster.name(Topic.GRADES), self._partitions
        await self._publish(
            [Position(group=prefix, topic=grades, partition=0, offset=0, partitions=count)]
        )

    async def write(self, commits: Iterable[tuple[str, Commit]]) -> None:
        """Log each group's commit, unless it is logged already."""
        positions = (
            Position(
                group=group,
                topic=last.assignment.topic_name,
                partition=last.assignment.partition,
                offset=offset,
                last_offset=last.end - 1,
                last_timestamp_ms=last.timestamp_ms,
                partitions=self._partitions,
            )
            for group, (last, offset) in commits
        )
        await self._publish([one for one in positions if self._written.get(one.key) != one])

    async def offsets(self, group: str, assignments: list[Assignment]) -> dict[Assignment, int]:
        latest = {(p.topic, p.partition): p for p in await self._read() if p.group == group}
        offsets = {
            assignment: position.offset
            for assignment in assignments
            if (position := latest.get((assignment.topic_name, assignment.partition)))
            and await self._is_of_this_log(position)
        }
        if offsets:
            log.info("The offsets of %s are gone from Kafka; going on from its positions.", group)
        return offsets

    async def _is_of_this_log(self, position: Position) -> bool:
        """Whether the position's last record is still there. If not, all that is left is unread."""
        place = (position.topic, position.partition, position.last_offset)
        found = await once_reachable(partial(self._log.timestamp_at, *place))
        return found == position.last_timestamp_ms

    async def _read(self) -> list[Position]:
        return await once_reachable(partial(records_of, self._log, Topic.POSITIONS))

    async def _publish(self, positions: list[Position]) -> None:
        await self._publisher.publish(Topic.POSITIONS, positions)
        self._written.update((one.key, one) for one in positions)
