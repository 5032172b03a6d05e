"""How far each role has read, kept where it outlives a consumer group's offsets."""

from .records import Record


class Position(Record, frozen=True, kw_only=True):
    """A consumer group has finished with a partition's records before this offset."""

    group: str
    topic: str
    partition: int
    offset: int
