"""The tags by which the console filters and counts cases. Each is also a key of an address.

The audit's blindness rests on this module. A blinded case has no tag that tells of its verdict,
so no filter, count or chart can give that away.
"""

from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

from ..analytics.profiles import Profile

KINDS = (
    *("queue", "disposition", "vetoed", "disputed", "reason", "grader"),
    *("mark", "priority", "owner"),
)
# It stands for a blinded case's disposition.
HIDDEN = "hidden"


class Tag(NamedTuple):
    kind: str
    value: str


DISPUTED = Tag("disputed", "yes")


@lru_cache(maxsize=16_384)
def tags_of(case: Profile, queue: str | None = None) -> frozenset[Tag]:
    """The tags that the case has in a list of this queue."""
    queues = [Tag("queue", one.route) for one in case.queues]
    if case.is_hidden_in(queue):
        return frozenset([*queues, Tag("disposition", HIDDEN)])
    return frozenset(
        [
            *queues,
            Tag("disposition", case.disposition),
            *([Tag("vetoed", "yes")] if case.vetoed else []),
            *([DISPUTED] if case.disputed else []),
            *(Tag("reason", reason.code) for reason in case.reasons),
            *(Tag("grader", f"{grade.grader}:{grade.status}") for grade in case.grades),
            *(Tag("mark", f"{name}:{mark}") for name, mark in case.marks),
            *(Tag("priority", one.priority) for one in case.queues if one.priority),
            *(Tag("owner", one.owner) for one in case.queues if one.owner),
        ]
    )


def values_of(kind: str, cases: Iterable[Profile]) -> list[str]:
    return sorted({tag.value for case in cases for tag in tags_of(case) if tag.kind == kind})
