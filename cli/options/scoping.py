"""The arguments of commands that work on some cases, on a range of time, or on everything."""

from collections.abc import Callable, Sequence
from typing import Any

import click

from ...audit.scope import Scope
from ...review.history import find_cases
from ...schemas.errors import UserError
from ...schemas.times import Timestamp
from ...streams.log import Log
from .moments import Moment


def time_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Add `since` and `until`."""
    click.option("--until", type=Moment(), help="Only what is before this time.")(command)
    since = click.option("--since", type=Moment(), help="From this time, or so long ago: 24h.")
    return since(command)


def scope_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Add `cases`, `since` and `until`."""
    return click.argument("cases", nargs=-1, metavar="[CASE]...")(time_options(command))


def require_order(since: Timestamp | None, until: Timestamp | None) -> None:
    if since and until and since >= until:
        raise UserError(f"--since ({since}) must be before --until ({until}).")


async def scope_in(
    log: Log, cases: Sequence[str], since: Timestamp | None, until: Timestamp | None
) -> Scope:
    require_order(since, until)
    partitions: dict[str, int] = {}
    for wanted in cases:
        if not (found := await find_cases(log, wanted)):
            raise UserError(
                f'There is no case "{wanted}". Give its id, its key or a decision\'s id.'
            )
        partitions |= found
    # Of a store's runs, more than one can hold the same case.
    holding = set(partitions.values()) if cases and log.host == "kafka" else None
    return Scope(set(partitions) or None, holding, since, until)
