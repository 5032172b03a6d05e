"""Draws a document as one HTML page that needs no other file, no script and no network."""

import math
from typing import NamedTuple

from .document import MARKS, Document, Plot
from .rendering import environment

_ROWS_MAX = 500
_LINES_MAX = 60
# Between ticks, in tenths of a percent. A scale takes the first that needs at most five.
_STEPS = (1, 2, 5, 10, 20, 50, 100, 200, 500)


class Scale(NamedTuple):
    """The stretch of rates that a plot shows, so that rates near either end can be told apart."""

    ticks: list[float]

    def x(self, share: float) -> float:
        """In percent of the plot's width."""
        return round(100 * (share - self.ticks[0]) / (self.ticks[-1] - self.ticks[0]), 2)


def html_page(document: Document) -> str:
    return environment().get_template("report.html").render(values_for(document))


def values_for(document: Document) -> dict[str, object]:
    """What `document.html` is filled with."""
    limits = {"rows_max": _ROWS_MAX, "lines_max": _LINES_MAX}
    return {"report": document, "marks": MARKS, "scale_of": scale_of, **limits}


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
