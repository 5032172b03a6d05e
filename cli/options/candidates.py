"""The options that choose the traffic for `gate` and `report`, and how the choice is shown."""

from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any

import click

from ...graders.masking import Masker
from ...quality.gate.candidate import Candidate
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


def described(candidate: Candidate) -> str:
    """Such as " in prompt=v8 since 2027-01-31T09:00:00.000Z"; or nothing."""
    slices = " and ".join(f"{n}={'|'.join(values)}" for n, values in candidate.slices.items())
    parts = {"in": slices, "since": candidate.since, "until": candidate.until}
    return Masker().text("".join(f" {word} {text}" for word, text in parts.items() if text))


def _by_name(pairs: Sequence[str]) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for pair in dict.fromkeys(pairs):
        name, equals, value = pair.partition("=")
        if not (name and equals):
            raise click.BadParameter("write NAME=VALUE, such as prompt=v8.", param_hint="--slice")
        found.setdefault(name, []).append(value)
    return found
