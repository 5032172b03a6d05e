"""How far each role has read, kept where it outlives a consumer group's offsets."""

from .jsontext import digest
from .records import Record


class Position(Record, frozen=True, kw_only=True):
    """A consumer group has finished with a partition's records before this offset."""

    group: str
    topic: str
    partition: int
    offset: int
    # The last record that it read. A topic that was deleted and made again has another there.
    last_offset: int = -1
    last_timestamp_ms: int = -1
    # How many partitions cases were spread over. Kafka itself does not remember a change.
    partitions: int | None = None

    @property
    def key(self) -> str:
        """The topic is compacted: it keeps the last position of each key."""
        return digest([self.group, self.topic, self.partition])
