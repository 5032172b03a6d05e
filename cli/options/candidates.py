"""The options that choose the traffic for `gate` and `report`, and how the choice is shown."""

from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any

import click

from ...analytics.candidate import Candidate
from ...schemas.times import Timestamp
from .scoping import require_order, time_options


def candidate_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Add `--slice`, `--since` and `--until`, and pass the command their `candidate`."""

    @wraps(command)
    def with_candidate(
        slices: Sequence[str], since: Timestamp | None, until: Timestamp | None, **options: Any
    ) -> Any:
        require_order(since, until)
        return command(candidate=Candidate(_by_name(slices), since, until), **options)

    text = "Only cases in this slice. It can be repeated."
    option = click.option("--slice", "slices", multiple=True, metavar="NAME=VALUE", help=text)
    return option(time_options(with_candidate))


def _by_name(pairs: Sequence[str]) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for pair in dict.fromkeys(pairs):
        name, equals, value = pair.partition("=")
        if not (name and equals):
            raise click.BadParameter("write NAME=VALUE, such as prompt=v8.", param_hint="--slice")
        found.setdefault(name, []).append(value)
    return found
