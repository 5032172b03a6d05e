"""The figures of the overview. Each has the address of exactly the cases that it counts."""

from dataclasses import replace
from datetime import UTC, datetime
from heapq import nlargest
from typing import NamedTuple

from ..analytics.case_set import CaseSet
from ..analytics.model import ReadModel
from ..analytics.periods import Counts, Waiting, periods_of
from ..analytics.summary import total_of
from ..policy.rules import NO_OBJECTIONS
from ..reporting.charts import SLOTS_MIN, Column, Part
from ..schemas.records import DISPOSITIONS, STATUSES
from ..schemas.times import epoch_ms
from .selection import Selection, moment
from .tags import HIDDEN, Tag, tags_of, values_of

MINUTE_S, HOUR_S, DAY_S = 60, 3600, 86_400
_WIDTHS_S = (
    *(n * MINUTE_S for n in (1, 5, 15)),
    *(n * HOUR_S for n in (1, 3, 6, 12)),
    *(n * DAY_S for n in (1, 7, 30, 365)),
)
_COLUMNS_MAX = 60
_ROWS_MAX = 8
# The bands of a queue's bar: a title, a colour and the greatest age.
_AGES = (
    ("under an hour", "neutral", HOUR_S),
    ("under a day", "accent", DAY_S),
    ("older", "review", None),
)


class LinkedRate(NamedTuple):
    cases: int
    # Of the outputs that its cases stand for.
    share: float | None
    href: str


class BarRow(NamedTuple):
    name: str
    figure: LinkedRate
    parts: list[Part]


class Overview:
    """It shows the same period as `report` does for the same times."""

    def __init__(self, model: ReadModel, asked: Selection, now_s: int) -> None:
        self._model, self._now_s = model, now_s
        # A span such as 24h is fixed here, so that a link opens the cases that were counted.
        self._range = found = replace(asked.candidate(model), slices={})
        fields = {end: at for end in ("since", "until") if (at := getattr(found, end))}
        *others, self.period = periods_of(model, found)
        self.selection = Selection(fields | ({"period": self.period.id} if others else {}))
        self.left_out = sum(one.cases.size() for one in others)
        self.pending = Waiting.of(model.cases(found).having(lambda case: case.is_pending))
        self._counts = self.period.cases.counts
        self.total = total_of(self._counts)
        self.has_rates = self.period.has_rates(self.total)

    def rate(self, kind: str, value: str) -> LinkedRate:
        """The share of the cases that have this tag."""
        return self._rate(self._counts, Tag(kind, value), self.has_rates)

    def columns(self) -> list[Column]:
        first_s, last_s = (epoch_ms(at) // 1000 for at in (self.period.first, self.period.last))
        since, until = self._range.times
        if since:
            first_s, last_s = max(0, epoch_ms(since) // 1000), max(last_s, self._now_s)
        if self._range.until:
            last_s = min(last_s, (epoch_ms(until) - 1) // 1000)
        fitting = (w for w in _WIDTHS_S if last_s - first_s < _COLUMNS_MAX * w)
        width_s = next(fitting, _WIDTHS_S[-1])
        first_s = first_s if since else min(first_s, last_s - (SLOTS_MIN - 1) * width_s)
        days = (last_s - first_s) / DAY_S
        shape = "%H:%M" if days < 1 else "%a %H:%M" if days < 7 else "%b %d"
        columns = []
        for start in range(first_s - first_s % width_s, last_s + 1, width_s):
            at = datetime.fromtimestamp(start, UTC)
            ends = {
                "since": max(moment(start), since),
                "until": min(moment(start + width_s), until),
            }
            counts = self.period.cases.received(**ends).counts
            parts = self._parts(counts, f" from {at:%Y-%m-%d %H:%M}", **ends)
            columns.append(Column(f"{at:{shape}}", parts))
        return columns

    def reasons(self) -> list[BarRow]:
        rows = []
        for code in set(values_of("reason", self._counts)) - set(NO_OBJECTIONS):
            parts = self._parts(_tagged(self._counts, Tag("reason", code)), reason=code)
            rows.append(BarRow(code, self.rate("reason", code), parts))
        return sorted(rows, key=lambda row: (-row.figure.cases, row.name))

    def slices(self) -> list[tuple[BarRow, LinkedRate]]:
        """The worst slices, each with its pass rate."""
        return [self._slice(*one) for one in worst_slices(self.period.cases, _ROWS_MAX)]

    def graders(self) -> dict[str, dict[str, LinkedRate]]:
        """Each grader's rates by status, as shares of all cases."""
        shown = (profile for profile in self._counts if not profile.is_blinded)
        names = dict.fromkeys(grade.grader for profile in shown for grade in profile.grades)
        return {name: {s: self.rate("grader", f"{name}:{s}") for s in STATUSES} for name in names}

    @staticmethod
    def status_parts(by_status: dict[str, LinkedRate]) -> list[Part]:
        return [Part(s, f.cases, f"{f.cases:,} {s}", f.href) for s, f in by_status.items()]

    def ages(self, route: str) -> list[Part]:
        """A queue's cases by age, as it is now, whatever range of time was chosen."""
        waiting = self._model.cases().having(lambda profile: profile.waits_in(route))
        parts, until = [], None
        for title, tone, age_s in _AGES:
            since = moment(self._now_s - age_s) if age_s else None
            size = waiting.received(since, until).size()
            href = Selection({"queue": route}).href(since=since, until=until)
            parts.append(Part(tone, size, f"{size:,} {title}", href))
            until = since
        return parts

    def _slice(self, name: str, value: str, counts: Counts) -> tuple[BarRow, LinkedRate]:
        chosen, total = f"{name}={value}", total_of(counts)
        has_rates = self.period.has_rates(total, {name: [value]})
        every = LinkedRate(total.cases, None, self.selection.href(slice=chosen))
        passes = self._rate(counts, Tag("disposition", "pass"), has_rates, slice=chosen)
        return BarRow(chosen, every, self._parts(counts, slice=chosen)), passes

    def _rate(self, among: Counts, tag: Tag, has_rates: bool, **fields: str) -> LinkedRate:
        """Blinded cases are a random share of all, so a rate holds without them."""
        count = total_of(_tagged(among, tag))
        shown = total_of({one: cases for one, cases in among.items() if not one.is_blinded})
        share = count.weight / shown.weight if has_rates and shown.weight else None
        return LinkedRate(
            count.cases, share, self.selection.href(**fields, **{tag.kind: tag.value})
        )

    def _parts(self, counts: Counts, suffix: str = "", **fields: str) -> list[Part]:
        parts = []
        for tone in (*DISPOSITIONS, HIDDEN):
            if cases := sum(_tagged(counts, Tag("disposition", tone)).values()):
                href = self.selection.href(disposition=tone, **fields)
                parts.append(Part(tone, cases, f"{cases:,} {tone}{suffix}", href))
        return parts


def worst_slices(cases: CaseSet, count: int, text: str = "") -> list[tuple[str, str, Counts]]:
    """The slices with most cases that did not pass, among those that contain the text."""
    text = text.casefold()
    found = (one for one in cases.by_slice() if text in f"{one[0]}={one[1]}".casefold())
    return nlargest(count, found, key=lambda one: _trouble(one[2]))


def _tagged(counts: Counts, tag: Tag) -> Counts:
    return {profile: cases for profile, cases in counts.items() if tag in tags_of(profile)}


def _trouble(counts: Counts) -> tuple[int, int]:
    """How many cases are seen not to pass, and how many there are."""
    failing = (n for one, n in counts.items() if one.disposition != "pass" and not one.is_blinded)
    return sum(failing), sum(counts.values())
