"""The arguments of commands that work on some cases, on a range of time, or on everything."""

from collections.abc import Callable
from typing import Any

import click

from ...schemas.errors import UserError
from ...schemas.times import Timestamp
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
