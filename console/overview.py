"""The figures of the overview. Each has the address of exactly the cases that it counts."""

from collections import defaultdict
from datetime import UTC, datetime
from typing import NamedTuple

from ..analytics.summary import Count
from ..policy.file import Sampling
from ..policy.rules import NO_OBJECTIONS
from ..policy.sampling import stands_for_all
from ..reporting.charts import SLOTS_MIN, Column, Part
from ..schemas.labels import MARKED_AS
from ..schemas.records import DISPOSITIONS, STATUSES
from .calls import Spent
from .index import Index
from .rows import received_s
from .selection import Selection, moment
from .standing import EVERY_CASE, HIDDEN
from .totals import ALWAYS, DAY_S, HOUR_S, MINUTE_S, ByDisposition, period_start, whole

# By its name in an address: its title, the totals' span, and how many spans it has.
PERIODS = {
    "day": ("24 hours", HOUR_S, 24),
    "week": ("7 days", DAY_S, 7),
    "month": ("30 days", DAY_S, 30),
    "all": ("All time", ALWAYS, 0),
}
_WIDTHS_S = (
    *(n * MINUTE_S for n in (1, 5, 15)),
    *(n * HOUR_S for n in (1, 3, 6, 12)),
    *(n * DAY_S for n in (1, 7, 30, 365)),
)
_COLUMNS_MAX = 60
_ROWS_MAX = 8
_AGES = (("under an hour", "neutral", HOUR_S), ("under a day", "accent", DAY_S))
_TONES = (*DISPOSITIONS, HIDDEN)


class Figure(NamedTuple):
    cases: int
    # Of the outputs that its cases stand for.
    share: float | None
    href: str


class Line(NamedTuple):
    name: str
    figure: Figure
    parts: list[Part]


class Queue(NamedTuple):
    route: str
    cases: int
    oldest_s: float
    parts: list[Part]


class Overview:
    def __init__(self, index: Index, period: str, now_s: int, sampling: Sampling) -> None:
        _, self._span, spans = PERIODS[period]
        self._index, self._now_s = index, now_s
        self._since_s = period_start(now_s, self._span) - max(spans - 1, 0) * self._span
        self.selection = Selection({"since": moment(self._since_s)} if spans else {})
        self._all = self._of(EVERY_CASE.kind).get(EVERY_CASE.value, {})
        # Cases that await their audit are a random share, so rates hold without them.
        self._weight = whole(self._all, but=HIDDEN).weight
        self.total = whole(self._all)
        self.has_rates = stands_for_all(sampling, self.total.cases, self.total.weight)

    def disposition(self, name: str) -> Figure:
        return self._figure(self._all.get(name, Count()), disposition=name)

    def vetoed(self) -> Figure:
        return self._figure(whole(self._of("vetoed").get("yes", {})), vetoed="yes")

    def columns(self) -> list[Column]:
        ends = [
            next(self.selection.ordered(order).numbers(self._index), None)
            for order in ("oldest", "newest")
        ]
        if ends[0] is None or ends[1] is None:
            return []
        first_s, last_s = received_s(ends[0]), received_s(ends[1])
        if self._since_s:
            first_s, last_s = self._since_s, max(last_s, self._now_s)
        fitting = (w for w in _WIDTHS_S if last_s - first_s < _COLUMNS_MAX * w)
        width_s = next(fitting, _WIDTHS_S[-1])
        first_s = min(first_s, last_s - (SLOTS_MIN - 1) * width_s)
        counts = self._index.totals.over_time(width_s, self._since_s)
        days = (last_s - first_s) / DAY_S
        shape = "%H:%M" if days < 1 else "%a %H:%M" if days < 7 else "%b %d"
        columns = []
        for start in range(period_start(first_s, width_s), last_s + 1, width_s):
            at = datetime.fromtimestamp(start, UTC)
            within = {"since": moment(max(start, self._since_s)), "until": moment(start + width_s)}
            parts = self._parts(counts.get(start, {}), f" from {at:%Y-%m-%d %H:%M}", within)
            columns.append(Column(f"{at:{shape}}", parts))
        return columns

    def reasons(self) -> list[Line]:
        lines = self._lines("reason")
        return [line for line in lines if line.name not in NO_OBJECTIONS]

    def slices(self) -> list[tuple[Line, Figure]]:
        """With each one's passes. Those with the most cases that did not pass come first."""
        counts = self._of("slice")
        lines = sorted(self._lines("slice"), key=lambda line: -_not_passed(counts[line.name]))
        rated = []
        for line in lines[:_ROWS_MAX]:
            own = counts[line.name]
            passed, weight = own.get("pass", Count()), whole(own, but=HIDDEN).weight
            href = self.selection.href(slice=line.name, disposition="pass")
            rated.append((line, Figure(passed.cases, self._share(passed, weight), href)))
        return rated

    def graders(self) -> dict[str, dict[str, Figure]]:
        """By status, each a share of all cases, as in `report`."""
        counts: dict[str, dict[str, Count]] = defaultdict(lambda: defaultdict(Count))
        for value, by_disposition in self._of("grader").items():
            name, _, status = value.rpartition(":")
            counts[name][status] = whole(by_disposition)
        return {
            name: {
                status: Figure(
                    own[status].cases,
                    self._share(own[status], whole(own).weight),
                    self.selection.href(grader=f"{name}:{status}"),
                )
                for status in STATUSES
            }
            for name, own in counts.items()
        }

    @staticmethod
    def status_parts(by_status: dict[str, Figure]) -> list[Part]:
        return [Part(s, f.cases, f"{f.cases:,} {s}", f.href) for s, f in by_status.items()]

    def marks(self, criteria: list[str]) -> dict[str, list[Figure]]:
        """The appeals and the confirmed misses of each."""
        counts = self._of("mark")
        return {
            name: [
                self._figure(whole(counts.get(f"{name}:{mark}", {})), mark=f"{name}:{mark}")
                for mark in MARKED_AS
            ]
            for name in criteria
        }

    def spent(self) -> dict[str, Spent]:
        return self._index.calls.by_grader(self._span, self._since_s)

    def queues(self, sizes: dict[str, int]) -> list[Queue]:
        """As they stand now, whatever the period."""
        return [self._queue(route, cases) for route, cases in sizes.items() if cases]

    def _queue(self, route: str, cases: int) -> Queue:
        parts, within = [], {"queue": route}
        for title, tone, age_s in _AGES:
            since = moment(self._now_s - age_s)
            band = Selection({**within, "since": since})
            size = band.exact_size(self._index)
            parts.append(Part(tone, size, f"{size:,} {title}", band.href()))
            within["until"] = since
        older = cases - int(sum(part.value for part in parts))
        parts.append(Part("review", older, f"{older:,} older", Selection(within).href()))
        oldest = next(Selection({"queue": route}).numbers(self._index))
        return Queue(route, cases, self._now_s - received_s(oldest), parts)

    def _of(self, kind: str) -> dict[str, ByDisposition]:
        return self._index.totals.of(kind, self._span, self._since_s)

    def _share(self, count: Count, weight: float) -> float | None:
        return count.weight / weight if weight > 0 and self.has_rates else None

    def _figure(self, count: Count, **fields: str) -> Figure:
        href = self.selection.href("/cases", **fields)
        return Figure(count.cases, self._share(count, self._weight), href)

    def _lines(self, kind: str) -> list[Line]:
        lines = [
            Line(v, self._figure(whole(counts), **{kind: v}), self._parts(counts, "", {kind: v}))
            for v, counts in self._of(kind).items()
        ]
        return sorted(lines, key=lambda line: -line.figure.cases)

    def _parts(self, counts: ByDisposition, suffix: str, fields: dict[str, str]) -> list[Part]:
        return [
            Part(
                tone,
                counts[tone].cases,
                f"{counts[tone].cases:,} {tone}{suffix}",
                self.selection.href("/cases", disposition=tone, **fields),
            )
            for tone in _TONES
            if tone in counts
        ]


def _not_passed(counts: ByDisposition) -> int:
    return sum(count.cases for name, count in counts.items() if name not in ("pass", HIDDEN))
