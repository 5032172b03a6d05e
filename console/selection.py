"""Which cases a list shows: read from an address, written to one, and found in the read model."""

from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import NamedTuple, Self
from urllib.parse import urlencode

from ..analytics.candidate import Candidate
from ..analytics.case_set import CaseSet
from ..analytics.model import ReadModel
from ..analytics.periods import period_id
from ..analytics.profiles import Profile
from ..policy.routes import AUDIT
from ..schemas.errors import UserError
from ..schemas.times import Timestamp, timestamp
from .tags import KINDS, Tag, tags_of
from .text_index import TextIndex

_KEYS = (*KINDS, "slice", "q", "since", "until", "period", "order")
_FOUND_MAX = 1000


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

    def href(self, path: str = "/cases", **changes: object) -> str:
        fields = {key: value for key, value in {**self.fields, **changes}.items() if value}
        return f"{path}?{urlencode(fields)}" if fields else path

    def candidate(self, model: ReadModel) -> Candidate:
        slices = {}
        if chosen := self.fields.get("slice"):
            # A slice's name can itself hold an equals sign.
            name = next((n for n in model.slice_names() if chosen.startswith(f"{n}=")), chosen)
            slices[name] = [chosen[len(name) + 1 :]]
        return Candidate(slices, *(_time(self.fields.get(key)) for key in ("since", "until")))

    def numbers(
        self,
        model: ReadModel,
        texts: TextIndex,
        count: int,
        after: int | None = None,
        back: bool = False,
    ) -> list[int]:
        """The next few in the list's order, from just past `after`; or `back` towards its top."""
        cases, ascending = self._cases(model), self.oldest_first != back
        if not self._search:
            return cases.numbers(count, after, ascending)
        found: list[int] = []
        with closing(texts.matches(self._search, after, ascending)) as batches:
            while len(found) < count and (batch := next(batches, None)):
                found += sorted(cases.among(batch), reverse=not ascending)
        return found[:count]

    def size(self, model: ReadModel, texts: TextIndex) -> Size:
        if not self._search:
            return Size(self._cases(model).size())
        found = len(self.numbers(model, texts, _FOUND_MAX + 1))
        return Size(min(found, _FOUND_MAX), found > _FOUND_MAX)

    @property
    def _search(self) -> str:
        return self.fields.get("q", "").replace('"', " ").replace("\0", " ").strip()

    def _cases(self, model: ReadModel) -> CaseSet:
        """The cases that meet every filter but the search."""
        tags = {Tag(kind, self.fields[kind]) for kind in KINDS if kind in self.fields}

        def is_listed(case: Profile) -> bool:
            is_of_period = self.fields.get("period") in (None, period_id(case))
            return is_of_period and tags <= tags_of(case, self.queue)

        return model.cases(self.candidate(model)).decided().having(is_listed)


def moment(at_s: int) -> Timestamp:
    """A time as `since` and `until` take it."""
    return f"{datetime.fromtimestamp(at_s, UTC):%Y-%m-%dT%H:%M:%SZ}"


def _time(text: str | None) -> Timestamp | None:
    if text is None:
        return None
    try:
        at = datetime.fromisoformat(text)
        return timestamp(at.replace(tzinfo=at.tzinfo or UTC))
    except (ValueError, OverflowError):
        raise UserError("since and until take a time such as 2027-01-31T09:00Z.") from None
