"""Copies are cases with the same item and sample. Together they are one piece of evidence."""

from collections.abc import Iterable
from typing import Protocol, TypeVar

from msgspec.structs import replace

from ...schemas.jsontext import digest
from ...schemas.records import Case
from ..statistics.intervals import Rate


class Copyable(Protocol):
    @property
    def content(self) -> str: ...
    @property
    def conversation_id(self) -> str | None: ...


C = TypeVar("C", bound=Copyable)


def content_of(case: Case) -> str:
    return digest([case.item, case.sample])


def without_copies(rows: Iterable[C]) -> list[C]:
    first: dict[str, C] = {}
    for row in rows:
        first.setdefault(row.content, row)
    return list(first.values())


def with_interval_of(distinct: Rate, every: Rate) -> Rate:
    """The rate over every case, with the interval of the distinct ones, widened to hold it."""
    if every.value is None:
        return every
    lower, upper = min(distinct.lower, every.value), max(distinct.upper, every.value)
    return replace(distinct, k=every.k, n=every.n, value=every.value, lower=lower, upper=upper)


def conversations_by_content(rows: Iterable[Copyable]) -> dict[str, str]:
    """Copies in several conversations all count in one of them, whatever the order of the rows."""
    found: dict[str, str] = {}
    for row in rows:
        if own := row.conversation_id:
            found[row.content] = min(own, found.get(row.content, own))
    return found
