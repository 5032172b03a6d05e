"""A command's result in words. Every format but JSON is drawn from this one document.

All its text is plain, and already masked; each format escapes it in its own way.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, Protocol

from .terminal import Cell

# `incomplete` is a check that could not be made.
Result = Literal["pass", "fail", "incomplete"]
MARKS: dict[Result, str] = {"pass": "ok", "fail": "FAILED", "incomplete": "INCOMPLETE"}

_LISTED_MAX = 10


@dataclass(frozen=True)
class Condition:
    name: str
    result: Result
    detail: str = ""


@dataclass(frozen=True)
class TextTable:
    title: str
    # A header that begins with ">" has its column set to the right.
    headers: Sequence[str]
    rows: Sequence[Sequence[str]]
    # A detail is left out of the terminal, and folded away in a pull request.
    detail: bool = False
    # It is short by nature, as with a row for each grader, so a terminal shows all of it.
    whole: bool = False

    def first(self, rows_max: int) -> tuple[Sequence[Sequence[str]], str]:
        """The first rows, and a sentence about the rest if there are any."""
        left = len(self.rows) - rows_max
        return self.rows[:rows_max], f"And {left:,} more; --json has them all." if left > 0 else ""


def filled_table(title: str, columns: Mapping[str, Sequence[str]]) -> TextTable:
    """A table of these columns, less those that are empty throughout."""
    filled = {header: cells for header, cells in columns.items() if any(cells)}
    return TextTable(title, list(filled), list(zip(*filled.values(), strict=True)))


class Estimate(Protocol):
    """A rate with its interval. The page also shows its `k`, `n` and `why`."""

    @property
    def value(self) -> float | None: ...
    @property
    def lower(self) -> float: ...
    @property
    def upper(self) -> float: ...


class Shift(NamedTuple):
    """A difference between two rates, with its interval. Its tone is a disposition, or none."""

    value: float | None
    lower: float
    upper: float
    tone: str


@dataclass(frozen=True)
class Plot:
    """Rates with their intervals, one to a line, on one scale."""

    title: str
    rates: Sequence[tuple[str, Estimate]]
    # A bound to draw across them.
    limit: float | None = None
    # Its rates are `Shift`s, which are drawn in points on either side of 0.
    of_shifts: bool = False


@dataclass(frozen=True)
class Bars:
    """Stacked bars, one to a line. Each part is a disposition or a status."""

    title: str
    wholes: Sequence[tuple[str, Mapping[str, int]]]


@dataclass
class Document:
    """A table, plot or set of bars with nothing in it is left out."""

    command: str
    headline: str
    checks: list[Condition] = field(default_factory=list)
    tables: list[TextTable] = field(default_factory=list)
    plots: list[Plot] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    # For standard error, so they are shown beside JSON too.
    warnings: list[str] = field(default_factory=list)
    # For the terminal alone: styled lines and whole tables, in order, under the headline.
    body: list[Sequence[Cell] | TextTable] = field(default_factory=list)
    # Like plots, these two are for the page alone. Figures stand at its top, by caption.
    bars: list[Bars] = field(default_factory=list)
    figures: dict[str, str] = field(default_factory=dict)

    @property
    def result(self) -> Result:
        """A failed condition outweighs one that could not be checked."""
        results = {check.result for check in self.checks}
        return "fail" if "fail" in results else "incomplete" if "incomplete" in results else "pass"


def listed(ids: Sequence[str]) -> str:
    left = len(ids) - _LISTED_MAX
    return ", ".join(ids[:_LISTED_MAX]) + (f" and {left:,} more" if left > 0 else "")
