"""The geometry of the charts that the templates draw as SVG.

Widths are percentages and heights are pixels, so a chart fits any page and its text keeps its size.
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from .document import Plot

SLOTS_MIN = 12
_PLOT_HEIGHT = 168
_LABELS_MAX = 4
# Between ticks, in tenths of a percent. A scale takes the first that needs at most five.
_STEPS = (1, 2, 5, 10, 20, 50, 100, 200, 500)


class Part(NamedTuple):
    # A class of the stylesheet that gives a colour: a disposition, a status or "accent".
    tone: str
    value: float
    title: str
    href: str | None = None


class Column(NamedTuple):
    label: str
    parts: Sequence[Part]


class ColumnChart(NamedTuple):
    # Each a part, with its x, y, width and height.
    blocks: list[tuple[Part, float, float, float, float]]
    # Each a text and its x. Only a few columns have room for theirs.
    labels: list[tuple[str, float]]
    # Each a value and its y.
    ticks: list[tuple[int, float]]


class Scale(NamedTuple):
    """The stretch of rates that a plot shows, so that rates near either end can be told apart."""

    ticks: list[float]

    def x(self, share: float) -> float:
        return round(100 * (share - self.ticks[0]) / (self.ticks[-1] - self.ticks[0]), 2)


def stack(
    parts: Sequence[Part], whole: float, size: float = 100
) -> Iterator[tuple[Part, float, float]]:
    """Each part's start and size, with `whole` as long as `size`. A small part stays visible."""
    present = [part for part in parts if part.value > 0 and whole > 0]
    sizes = [max(size * part.value / whole, size / 100) for part in present]
    scale, start = size / max(size, sum(sizes)), 0.0
    for part, own in zip(present, sizes, strict=True):
        yield part, round(start, 2), round(own * scale, 2)
        start += own * scale


def column_chart(columns: Sequence[Column]) -> ColumnChart:
    """Where there are few columns, they keep a normal width and stand at the right."""
    tallest = max((sum(part.value for part in column.parts) for column in columns), default=0)
    step = _round_step(tallest / 4)
    top = step * max(1, math.ceil(tallest / step))
    slots = max(len(columns), SLOTS_MIN)
    slot, every = 100 / slots, math.ceil(slots / _LABELS_MAX)
    blocks, labels, width = [], [], round(slot * 0.72, 2)
    for from_right, column in enumerate(reversed(columns)):
        x = round(100 - (from_right + 0.86) * slot, 2)
        for part, start, height in stack(column.parts, top, _PLOT_HEIGHT):
            blocks.append((part, x, round(_PLOT_HEIGHT - start - height, 2), width, height))
        if from_right % every == every // 2:
            labels.append((column.label, x + width / 2))
    ticks = [(value, _PLOT_HEIGHT * (1 - value / top)) for value in range(0, top + 1, step)]
    return ColumnChart(blocks, labels, ticks)


def scale_of(plot: Plot) -> Scale:
    defined = [rate for _, rate in plot.rates if rate.value is not None]
    shown = [share for rate in defined for share in (rate.lower, rate.value or 0, rate.upper)]
    shown += [] if plot.limit is None else [plot.limit]
    shown += [0] * plot.of_shifts
    low, high = 1000 * min(shown, default=0), 1000 * max(shown, default=1)
    if low == high:
        low, high = 0, 1000
    step = next(s for s in _STEPS if math.ceil(high / s) - math.floor(low / s) <= 5)
    first, last = math.floor(low / step), math.ceil(high / step)
    return Scale([number * step / 1000 for number in range(first, last + 1)])


def _round_step(least: float) -> int:
    power = 10 ** math.floor(math.log10(max(least, 1)))
    return next(power * factor for factor in (1, 2, 5, 10) if power * factor >= least)
