"""Which cases a list shows: read from an address, written to one, and found in the index."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import islice
from typing import NamedTuple, Self
from urllib.parse import urlencode

from ..policy.routes import AUDIT
from ..schemas.errors import UserError
from .index import Index
from .rows import TIME_SHIFT, token_of
from .standing import EVERY_CASE, Tag

TAG_KINDS = (
    "queue",
    "disposition",
    "vetoed",
    "reason",
    "grader",
    "mark",
    "slice",
    "priority",
    "owner",
)
_KEYS = (*TAG_KINDS, "q", "since", "until", "order")
_LAST_NUMBER = 2**63 - 1
_COUNTED_MAX = 10_000
_FOUND_MAX = 1000
_STRIDE = 2000


class Size(NamedTuple):
    cases: int
    # Counting stopped here.
    or_more: bool = False


@dataclass(frozen=True)
class Selection:
    fields: Mapping[str, str]

    @classmethod
    def of(cls, query: Mapping[str, str]) -> Self:
        return cls({key: query[key] for key in _KEYS if query.get(key, "").strip()})

    @property
    def queue(self) -> str | None:
        return self.fields.get("queue")

    @property
    def is_blind(self) -> bool:
        return self.queue == AUDIT

    @property
    def oldest_first(self) -> bool:
        """A queue is worked from its oldest case; other lists begin with the news."""
        return self.fields.get("order", "oldest" if self.queue else "newest") == "oldest"

    @property
    def tags(self) -> list[Tag]:
        return [Tag(kind, self.fields[kind]) for kind in TAG_KINDS if kind in self.fields]

    def ordered(self, order: str) -> "Selection":
        return Selection({**self.fields, "order": order})

    def href(self, path: str = "/cases", **changes: object) -> str:
        fields = {key: value for key, value in {**self.fields, **changes}.items() if value}
        return f"{path}?{urlencode(fields)}" if fields else path

    def numbers(self, index: Index, after: int | None = None, back: bool = False) -> Iterator[int]:
        """In the list's order, from just past `after`; or `back` towards its top."""
        low, high = self._bounds()
        ascending = self.oldest_first != back
        if after is not None:
            low, high = (max(low, after + 1), high) if ascending else (low, min(high, after - 1))
        searches = {"tagged": self._tag_query()}
        if words := self.fields.get("q", "").replace('"', " ").replace("\0", " ").split():
            searches["words"] = " ".join(f'"{word}"' for word in words)
        return _in_all(index, searches, low, high, ascending)

    def size(self, index: Index) -> Size:
        tag, *others = self.tags or [EVERY_CASE]
        narrowed = others or self.fields.keys() & {"q", "since", "until"}
        if not narrowed and index.totals.has_all(tag):
            return Size(index.totals.cases(tag.kind).get(tag.value, 0))
        most = _FOUND_MAX if "q" in self.fields else _COUNTED_MAX
        found = sum(1 for _ in islice(self.numbers(index), most + 1))
        return Size(min(found, most), found > most)

    def exact_size(self, index: Index) -> int:
        """By its tags and period. It takes time in proportion to the answer."""
        query = "SELECT count(*) FROM tagged(?) WHERE rowid BETWEEN ? AND ?"
        return index.database.execute(query, (self._tag_query(), *self._bounds())).fetchone()[0]

    def _tag_query(self) -> str:
        with_sealed = self.queue not in (None, AUDIT)
        return " AND ".join(
            f'("{token_of(tag)}" OR "{token_of(tag, True)}")'
            if with_sealed
            else f'"{token_of(tag)}"'
            for tag in self.tags or [EVERY_CASE]
        )

    def _bounds(self) -> tuple[int, int]:
        since, until = self.fields.get("since"), self.fields.get("until")
        return _number_at(since) if since else 0, _number_at(until) - 1 if until else _LAST_NUMBER


def moment(at_s: int) -> str:
    """A time as `since` and `until` take it."""
    return f"{datetime.fromtimestamp(at_s, UTC):%Y-%m-%dT%H:%M:%SZ}"


def _number_at(text: str) -> int:
    try:
        at = datetime.fromisoformat(text)
    except ValueError:
        raise UserError("since and until take a time such as 2027-01-31T09:00Z.") from None
    number = round(at.replace(tzinfo=at.tzinfo or UTC).timestamp() * 1000) << TIME_SHIFT
    return max(0, min(number, _LAST_NUMBER))


def _in_all(
    index: Index, searches: Mapping[str, str], low: int, high: int, ascending: bool
) -> Iterator[int]:
    """The numbers that every table matches. Each is read a stride at a time, and a dense one
    leaps to the next match of a sparse one, so a common word beside a rare tag stays quick."""
    order, sign = ("ASC", 1) if ascending else ("DESC", -1)
    query = f"SELECT rowid * {sign} FROM {{}}(?) WHERE rowid BETWEEN ? AND ? ORDER BY rowid {order}"
    stride = 64
    while True:
        strides = [
            [n for (n,) in index.database.execute(sql, (search, low, high, stride))]
            for table, search in searches.items()
            if (sql := f"{query.format(table)} LIMIT ?")
        ]
        yield from (sign * n for n in sorted(set(strides[0]).intersection(*strides[1:])))
        if not all(strides):
            return
        reached = min(numbers[-1] for numbers in strides)
        if any(len(numbers) < stride and numbers[-1] == reached for numbers in strides):
            return
        onward = max(next((n for n in numbers if n > reached), reached + 1) for numbers in strides)
        low, high = (onward, high) if ascending else (low, -onward)
        stride = min(4 * stride, _STRIDE)
