"""Results go to standard output, progress to standard error. All text is shown as text."""

import sys
import time
from collections.abc import Iterable, Sequence
from functools import cache
from typing import TYPE_CHECKING, Self

import click
import msgspec

from .wording import printable

if TYPE_CHECKING:
    from rich.console import Console

# Plain text, or text with a style.
Cell = str | tuple[str, str]

STYLES = {
    "pass": "green",
    "fail": "red",
    "review": "yellow",
    "abstain": "yellow",
    "incomplete": "magenta",
    "error": "magenta",
    "skipped": "dim",
}
_PIPED_WIDTH = 120


@cache
def _console() -> "Console":
    from rich.console import Console

    return Console(width=None if sys.stdout.isatty() else _PIPED_WIDTH, highlight=False)


def styled(word: str) -> Cell:
    """A disposition or status, in its colour."""
    return word, STYLES.get(word, "")


def say(*parts: Cell) -> None:
    _console().print(_text(*parts), soft_wrap=True)


def note(message: str) -> None:
    click.echo(printable(message), err=True)


def print_json(value: object) -> None:
    click.echo(msgspec.json.encode(value))


def table(headers: Sequence[str], rows: Iterable[Sequence[Cell]], title: str = "") -> None:
    """A header that begins with ">" has its column set to the right."""
    from rich import box
    from rich.table import Table

    drawn = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, collapse_padding=True)
    for header in headers:
        right = header.startswith(">")
        justify = "right" if right else "left"
        drawn.add_column(_text(header.lstrip(">")), justify=justify, overflow="fold", no_wrap=right)
    for row in rows:
        drawn.add_row(*map(_text, row))
    _console().print()
    if title:
        say((title, "bold"))
    _console().print(drawn)


def _text(*parts: Cell):  # noqa: ANN202
    from rich.text import Text

    pairs = ((part, "") if isinstance(part, str) else part for part in parts)
    return Text.assemble(*((printable(text), style) for text, style in pairs))


class Progress:
    """One line that rewrites itself on a terminal; in a log, a new line now and then."""

    def __init__(self, doing: str) -> None:
        self._doing = doing
        self._in_place = sys.stderr.isatty()
        self._interval_s = 0.1 if self._in_place else 5
        self._started = self._shown = time.monotonic()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._in_place:
            click.echo("\r\x1b[K", err=True, nl=False)

    def update(self, done: int) -> None:
        now = time.monotonic()
        if now - self._shown >= self._interval_s:
            self._shown = now
            line = f"{self._doing} {done:,} ({done / (now - self._started):,.0f} a second)"
            click.echo(
                f"\r\x1b[K{line}" if self._in_place else line, err=True, nl=not self._in_place
            )
