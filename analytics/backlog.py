"""Records that no role has finished yet. Only the broker knows them, so they are not cached."""

from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple

from ..schemas.alerts import Alert
from ..schemas.errors import UserError
from ..schemas.times import Timestamp
from ..schemas.topics import Topic
from ..streams.log import Log, role_positions


class Finished(NamedTuple):
    """Every case before `checked_to` in `cases` has been decided, but for those `still_open`."""

    checked_to: Mapping[int, int]
    resolved_to: Mapping[int, int]
    still_open: set[str]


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


async def unlogged_losses(log: Log) -> list[Alert]:
    """Ask before the alerts are read, since a worker may log a loss and go past it meanwhile."""
    if not is_live(log):
        return []
    from ..streams.kafka import losses

    return await losses.unlogged_losses(log)  # pyright: ignore[reportArgumentType]


async def finished_cases(log: Log, unless_resolved_to: Mapping[int, int] | None) -> Finished | None:
    checked_to, resolved_to = await role_positions(log, "checks", "resolver")
    if is_live(log):
        from ..streams.kafka.lag import commits_of

        # They are a few seconds ahead. Without them, a case only stays pending for longer.
        with suppress(UserError):
            checked_to |= await commits_of(log, "checks")  # pyright: ignore[reportArgumentType]
            resolved_to |= await commits_of(log, "resolver")  # pyright: ignore[reportArgumentType]
    if resolved_to == unless_resolved_to:
        return None
    tail = log.read(Topic.GRADES, start=resolved_to)
    still_open = {entry.record.case_key async for entries in tail for entry in entries}
    return Finished(checked_to, resolved_to, still_open)
