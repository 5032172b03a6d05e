"""Times in records: UTC in ISO 8601, to the millisecond, so that they sort as text."""

import re
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from time import time_ns

Timestamp = str

_EPOCH = datetime.fromtimestamp(0, UTC)
UNITS_S = {"s": 1, "m": 60, "h": 3600, "d": 86_400}

# How far the broker's clock is ahead of this machine's. A process learns it when it writes.
correction_ms = 0


def timestamp(moment: datetime) -> Timestamp:
    return moment.astimezone(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def now() -> Timestamp:
    return from_epoch_ms(now_ms())


def now_ms() -> int:
    return time_ns() // 1_000_000 + correction_ms


@lru_cache(1)
def from_epoch_ms(ms: int) -> Timestamp:
    """Many records are made in one millisecond."""
    return timestamp(_EPOCH + timedelta(milliseconds=ms))


def after(start: Timestamp, seconds: float) -> Timestamp:
    return timestamp(datetime.fromisoformat(start) + timedelta(seconds=seconds))


def parsed(text: str, *, ahead: bool = False) -> Timestamp:
    """A time in ISO 8601, in UTC unless it has an offset; or a span such as 12h, ago or `ahead`."""
    try:
        if span := re.fullmatch(r"(\d+)([smhd])", text):
            return after(now(), (1 if ahead else -1) * int(span[1]) * UNITS_S[span[2]])
        moment = datetime.fromisoformat(text)
        return timestamp(moment.replace(tzinfo=moment.tzinfo or UTC))
    except (ValueError, OverflowError):
        problem = "give a span such as 30m, 12h or 7d, or a time such as 2030-01-31T09:00Z."
        raise ValueError(problem) from None


def epoch_ms(moment: Timestamp) -> int:
    return round(datetime.fromisoformat(moment).timestamp() * 1000)


def seconds_between(start: Timestamp, end: Timestamp) -> float:
    return (epoch_ms(end) - epoch_ms(start)) / 1000
