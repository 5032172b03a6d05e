"""A decided case as the index keeps it, and the words by which the index finds it.

A case's number begins with the time that it was received, so a page or a period is a range.
"""

from functools import lru_cache

import msgspec

from ..schemas.jsontext import digest
from .calls import Call
from .standing import Standing, Tag

# The low bits of a number tell apart the cases of one millisecond.
TIME_SHIFT = 20


class Row(msgspec.Struct, frozen=True, array_like=True, gc=False):
    number: int
    case_key: str
    case_id: str
    decision_id: str
    revision: int
    partition: int
    # Of each revision in `dispositions`.
    offsets: tuple[int, ...]
    weight: float
    calls: tuple[Call, ...]
    standing: Standing

    @property
    def received_s(self) -> int:
        return received_s(self.number)


def received_s(number: int) -> int:
    return (number >> TIME_SHIFT) // 1000


@lru_cache(maxsize=4096)
def token_of(tag: Tag, sealed: bool = False) -> str:
    """A tag as one word. A sealed veto's own are apart, and only its queues search them."""
    return digest([*tag, sealed])[:20]


@lru_cache(maxsize=1024)
def tokens_of(standing: Standing) -> str:
    apart = standing.verdict_tags() if standing.sealed and standing.vetoed else []
    return " ".join([*map(token_of, standing.tags()), *(token_of(tag, True) for tag in apart)])


def id_token(case_id: str) -> str:
    """An id such as "7" is also a common word; this is not."""
    return digest(case_id)[:12]
