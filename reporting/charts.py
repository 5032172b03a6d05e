"""The geometry of the charts that `templates/charts.html` draws as SVG.

Widths are percentages and heights are pixels, so a chart fits any page and its text keeps its size.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

PLOT_HEIGHT = 168
_LABELS_MAX = 4
SLOTS_MIN = 12


class Part(NamedTuple):
    # A class of the stylesheet that gives a colour: a disposition, a status or "accent".
    tone: str
    value: float
    title: str
    href: str | None = None


class Placed(NamedTuple):
    part: Part
    start: float
    size: float


class Column(NamedTuple):
    label: str
    parts: Sequence[Part]


class PlacedColumn(NamedTuple):
    # Empty where there is no room for it.
    label: str
    x: float
    width: float
    parts: list[Placed]


class ColumnChart(NamedTuple):
    columns: list[PlacedColumn]
    # Each a value and its height from the top.
    ticks: list[tuple[int, float]]


def stack(parts: Sequence[Part], whole: float, size: float = 100) -> list[Placed]:
    """Lay the parts end to end, with `whole` as long as `size`. A small part stays visible."""
    present = [part for part in parts if part.value > 0]
    if not present or whole <= 0:
        return []
    sizes = [max(size * part.value / whole, size / 100) for part in present]
    scale = min(1, size / sum(sizes))
    placed, start = [], 0.0
    for part, own in zip(present, sizes, strict=True):
        placed.append(Placed(part, round(start, 2), round(own * scale, 2)))
        start += own * scale
    return placed


def column_chart(columns: Sequence[Column]) -> ColumnChart:
    """Where there are few columns, they keep a normal width and stand at the right."""
    tallest = max((sum(part.value for part in column.parts) for column in columns), default=0)
    step = _round_step(tallest / 4)
    top = step * max(1, math.ceil(tallest / step))
    slots = max(len(columns), SLOTS_MIN)
    slot, every = 100 / slots, math.ceil(slots / _LABELS_MAX)
    placed = [
        PlacedColumn(
            label=column.label if back % every == every // 2 else "",
            x=round(100 - (back + 0.86) * slot, 2),
            width=round(slot * 0.72, 2),
            parts=[
                one._replace(start=round(PLOT_HEIGHT - one.start - one.size, 2))
                for one in stack(column.parts, top, PLOT_HEIGHT)
            ],
        )
        for back, column in enumerate(reversed(columns))
    ]
    ticks = [(value, PLOT_HEIGHT * (1 - value / top)) for value in range(0, top + 1, step)]
    return ColumnChart(placed[::-1], ticks)


def _round_step(least: float) -> int:
    power = 10 ** math.floor(math.log10(max(least, 1)))
    return next(power * factor for factor in (1, 2, 5, 10) if power * factor >= least)
