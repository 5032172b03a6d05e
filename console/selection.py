"""Which cases a list shows: read from an address, written to one, and found in the read model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self
from urllib.parse import urlencode

from ..analytics.candidate import Candidate
from ..analytics.case_set import CaseSet
from ..analytics.model import ReadModel
from ..analytics.periods import period_id
from ..analytics.profiles import Profile
from ..policy.routes import AUDIT
from ..schemas import times
from ..schemas.errors import UserError
from ..schemas.times import Timestamp
from .tags import KINDS, Tag, tags_of
from .text_index import TextIndex

_KEYS = (*KINDS, "slice", "q", "since", "until", "period", "mode", "order")
_FOUND_MAX = 1000


class Size(NamedTuple):
    cases: int
    # Counting stopped here.
    or_more: bool = False


@dataclass(frozen=True)
class Selection:
    fields: Mapping[str, str]
    # Of the failure mode that `fields` name: its title, and its cases' numbers.
    title: str | None = None
    only: Sequence[int] | None = None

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
        since, until = (_time(key, self.fields.get(key)) for key in ("since", "until"))
        if since and until and since >= until:
            raise UserError("The range of time ends before it begins.")
        return Candidate(slices, since, until)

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
        # Keys are not indexed as words, since the read model has them.
        if keyed := [number for number, _ in model.numbers_of([self._search])]:
            cases = cases.only(keyed)
        if keyed or not self._search:
            return cases.numbers(count, after, ascending)
        found: list[int] = []
        for batch in texts.matches(self._search, after, ascending):
            found += sorted(cases.among(batch), reverse=not ascending)
            if len(found) >= count:
                break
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

        cases = model.cases(self.candidate(model)).decided().having(is_listed)
        return cases if self.only is None else cases.only(self.only)


def moment(at_s: int) -> Timestamp:
    """A time as `since` and `until` take it."""
    return times.from_epoch_ms(1000 * at_s)


def _time(name: str, text: str | None) -> Timestamp | None:
    try:
        return None if text is None else times.parsed(text)
    except ValueError as error:
        raise UserError(f"For {name}, {error}") from None
