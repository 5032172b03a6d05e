"""What waits on a live stream. A store or an archive has no such thing, and loads no client."""

from ..schemas.times import Timestamp
from ..streams.log import Log


async def lag_of(log: Log) -> dict[str, int]:
    if log.host == "store" or log.is_archive:
        return {}
    from ..streams.kafka.lag import lag_by_role

    return await lag_by_role(log)  # pyright: ignore[reportArgumentType]


async def not_taken_in(log: Log, until: Timestamp | None) -> int:
    if log.host == "store" or log.is_archive:
        return 0
    from ..streams.kafka.lag import outputs_not_taken_in

    return await outputs_not_taken_in(log, until)  # pyright: ignore[reportArgumentType]
