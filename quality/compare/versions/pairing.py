"""Finds the cases of two versions that answer the same request."""

import re
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Collection, Hashable, Sequence
from typing import NamedTuple

from ....analytics.profiles import Profile
from ....analytics.requests import whole_request
from ....schemas import jsontext
from ....schemas.jsontext import JsonObject
from .rates import ComparedTurn

# With fewer of the smaller side paired, the pairs would not stand for its traffic.
_PAIRED_SHARE_MIN = 0.8
# A case with no id of its own is named by its place, such as "old.jsonl:17" or "outputs[16]".
_PLACE = re.compile(r"(\.\w+|^stdin):\d+|\[\d+\]")


class PairableCase(NamedTuple):
    id: str
    key: str
    conversation_id: str | None
    # A digest of its request, if it has one.
    request: int | None
    content_key: str | None
    # Only the slices to compare by, sorted.
    slices: tuple[tuple[str, str], ...]
    profile: Profile
    # The criteria on which people have objected to this output, under any id.
    objected: tuple[str | None, ...] = ()


Pair = tuple[PairableCase, PairableCase]


def request_digest(item: JsonObject) -> int | None:
    return hash(jsontext.dumps_record(whole_request(item), sort_keys=True)) if item else None


def pairs_of(olds: Sequence[PairableCase], news: Sequence[PairableCase]) -> list[Pair]:
    """In the order of the new cases. There are none if too few cases have a partner."""
    olds_have, news_have = ({pair for one in side for pair in one.slices} for side in (olds, news))
    shared = olds_have & news_have

    def within(one: PairableCase) -> Hashable:
        return tuple(pair for pair in one.slices if pair in shared)

    # The surest first. The same id with another request is a prompt that was reworded.
    likenesses: list[Callable[[PairableCase], Hashable]] = [
        lambda one: (one.id, one.request, within(one)),
        lambda one: (one.id, one.request),
        lambda one: one.request and (one.request, within(one)),
        lambda one: one.request,
        lambda one: not _PLACE.search(one.id) and (one.id, within(one)),
    ]
    partners: dict[str, PairableCase] = {}
    for likeness in likenesses:
        taken = {one.key for one in partners.values()}
        waiting: defaultdict[Hashable, deque[PairableCase]] = defaultdict(deque)
        for old in olds:
            if old.key not in taken and (like := likeness(old)):
                waiting[like].append(old)
        for new in news:
            if new.key not in partners and (alike := waiting.get(likeness(new))):
                partners[new.key] = alike.popleft()
    if len(partners) < _PAIRED_SHARE_MIN * min(len(olds), len(news)):
        return []
    return [(partners[new.key], new) for new in news if new.key in partners]


def unanswered(
    olds: Sequence[PairableCase], news: Sequence[PairableCase], pairs: Sequence[Pair]
) -> list[PairableCase]:
    """The old cases with no partner, less those that repeat a request which has an answer."""
    paired = {old.key for old, _ in pairs}
    # Where the versions share ids, each is an input of its own, such as one more document.
    has_ids = any(old.id == new.id for old, new in pairs)
    answered = () if has_ids else {one.request for one in news} - {None}
    return [one for one in olds if one.key not in paired and one.request not in answered]


def groups_of(
    pairs: Sequence[Pair], count_copies: bool, version_tags: Collection[tuple[str, str]]
) -> Counter[tuple[ComparedTurn, ...]]:
    """A conversation is one group, as are copies of a pair, and the pairs with one id.

    A pair is in the slices of both its cases, so that a tag dropped or respelt hides no loss.
    """
    groups: defaultdict[Hashable, list[ComparedTurn]] = defaultdict(list)
    first_ids: dict[Hashable, str] = {}
    for old, new in pairs:
        case_id = new.id
        if new.request and new.content_key and not count_copies:
            case_id = first_ids.setdefault((old.content_key, new.content_key), case_id)
        slices = tuple(sorted({*old.slices, *new.slices}.difference(version_tags)))
        group = (new.conversation_id,) if new.conversation_id else case_id
        groups[group].append(ComparedTurn(old.profile, new.profile, slices))
    return Counter(map(tuple, groups.values()))
