"""Records that no role has finished yet. Only the broker knows them, so they are not cached."""

from ..schemas.times import Timestamp
from ..streams.log import Log


def is_live(log: Log) -> bool:
    """A store and an archive have no workers, so nothing waits in them."""
    return log.host == "kafka" and not log.is_archive


async def lag_of(log: Log) -> dict[str, int]:
    """By role."""
    if not is_live(log):
        return {}
    from ..streams.kafka.lag import lag_by_role

    return await lag_by_role(log)  # pyright: ignore[reportArgumentType]


async def unread_outputs(log: Log, until: Timestamp | None) -> int:
    """Every output that was acknowledged and is not yet a case. The gate counts them as pending.

    Ask before the read model is updated, so that an output taken in meanwhile is never missed.
    """
    if not is_live(log):
        return 0
    from ..streams.kafka.lag import outputs_not_taken_in

    return await outputs_not_taken_in(log, until)  # pyright: ignore[reportArgumentType]
