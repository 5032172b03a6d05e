"""Times in records: UTC in ISO 8601, to the millisecond, so that they sort as text."""

from datetime import UTC, datetime, timedelta
from functools import lru_cache
from time import time_ns

Timestamp = str

_EPOCH = datetime.fromtimestamp(0, UTC)


def timestamp(moment: datetime) -> Timestamp:
    return moment.astimezone(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def now() -> Timestamp:
    return from_epoch_ms(time_ns() // 1_000_000)


@lru_cache(1)
def from_epoch_ms(ms: int) -> Timestamp:
    """Many records are made in one millisecond."""
    return timestamp(_EPOCH + timedelta(milliseconds=ms))


def after(start: Timestamp, seconds: float) -> Timestamp:
    return timestamp(datetime.fromisoformat(start) + timedelta(seconds=seconds))


def epoch_ms(moment: Timestamp) -> int:
    return round(datetime.fromisoformat(moment).timestamp() * 1000)


def seconds_between(start: Timestamp, end: Timestamp) -> float:
    return (epoch_ms(end) - epoch_ms(start)) / 1000
