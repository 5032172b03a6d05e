"""The arguments of commands that work on some cases, on a range of time, or on everything."""

import re
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from typing import Any

import click

from ..schemas import times
from ..schemas.errors import UserError
from ..schemas.times import Timestamp
from ..streams.audit.scope import Scope
from ..streams.history import find_cases
from ..streams.log import Log

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 24 * 3600}


class _Moment(click.ParamType):
    name = "TIME"

    def convert(self, value: str, param: Any, ctx: Any) -> Timestamp:
        try:
            if ago := re.fullmatch(r"(\d+)([smhd])", value):
                return times.after(times.now(), -int(ago[1]) * _SECONDS[ago[2]])
            moment = datetime.fromisoformat(value)
            return times.timestamp(moment if moment.tzinfo else moment.replace(tzinfo=UTC))
        except (ValueError, OverflowError):
            self.fail("write 2026-01-31, 2026-01-31T12:00 (UTC unless it says), or 30m, 24h, 7d.")


def time_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Add `since` and `until`."""
    click.option("--until", type=_Moment(), help="Only what is before this time.")(command)
    since = click.option("--since", type=_Moment(), help="From this time, or so long ago: 24h.")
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
