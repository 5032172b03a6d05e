"""Times in records: UTC in ISO 8601, to the millisecond, so that they sort as text."""

from datetime import UTC, datetime, timedelta

Timestamp = str


def timestamp(moment: datetime) -> Timestamp:
    return moment.astimezone(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def now() -> Timestamp:
    return timestamp(datetime.now(UTC))


def after(start: Timestamp, seconds: float) -> Timestamp:
    return timestamp(datetime.fromisoformat(start) + timedelta(seconds=seconds))
